import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.rules.wording import around, difference, gist


def test_articles_commas_and_case_are_not_part_of_the_gist():
    assert gist("A customer, who has the dog.") == gist("customer who has a Dog")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Lacks vitamin A now", "Lacks vitamin now"),
        ("Owes 1,500", "Owes 1500"),
        ("Is at -5", "Is at 5"),
        ("Writes C++", "Writes C"),
        ("Ana pays Bo", "Bo pays Ana"),
        ("Has a dog?", "Has a dog"),
    ],
)
def test_any_other_difference_is(one, other):
    assert gist(one) != gist(other)


@given(st.text(), st.text())
def test_a_difference_loses_nothing_and_marks_nothing_in_equal_texts(text, other):
    assert "".join(span.text for span in difference(text, other)) == text
    assert not any(span.marked for span in difference(text, text))


def test_a_quote_is_found_whatever_its_case_and_spacing():
    spans = around("moved to (lyon)", "Well, as I said, I Moved\n to (Lyon) in May, and so on", 6)
    assert spans == [("…id, I ", False), ("Moved\n to (Lyon)", True), (" in Ma…", False)]
