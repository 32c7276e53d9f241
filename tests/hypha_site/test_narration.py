from hypothesis import given
from hypothesis import strategies as st

from hypha_site.narration import Narrator


@given(st.lists(st.tuples(st.text("ab \n", min_size=1), st.sampled_from(["heard", "lost", "late"])), min_size=1))
def test_a_reply_is_told_once_and_whole_whatever_befalls_its_pieces(pieces):
    narrator, whole, late = Narrator(), "", []
    told = narrator.event(3, "model.requested", None)
    for text, fate in pieces:
        told += narrator.piece(3, len(whole), text) if fate == "heard" else ""
        late += [(3, len(whole), text)] * (fate == "late")
        whole += text
    told += narrator.event(4, "model.replied", {"text": whole}) + "".join(narrator.piece(*each) for each in late)
    assert told + narrator.conclude(whole) == whole


def test_a_second_attempt_starts_a_paragraph():
    narrator = Narrator(seq=3)
    told = narrator.piece(3, 0, "Hal") + narrator.event(4, "model.failed", None) + narrator.piece(4, 0, "Who")
    assert told + narrator.event(5, "model.replied", {"text": "Whole"}) + narrator.conclude("Whole") == "Hal\n\nWhole"


def test_a_draft_is_not_told():
    narrator = Narrator()
    assert narrator.event(4, "model.replied", {"text": "Rough", "draft": True}) + narrator.conclude("Final") == "Final"
