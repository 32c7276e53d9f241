from hypothesis import given
from hypothesis import strategies as st

from hypha_core import chain

bodies = st.lists(st.text(), min_size=1, max_size=8)


def sealed(texts):
    links, previous = [], chain.GENESIS
    for seq, text in enumerate(texts, 1):
        links.append(chain.seal(previous, (seq, "said"), bytes([seq]) * 16, text))
        previous = links[-1].hash
    return links, previous


@given(bodies)
def test_a_chain_verifies_with_its_bodies_and_after_they_are_erased(texts):
    links, head = sealed(texts)
    assert chain.first_break(links, head) is None
    assert chain.first_break([link._replace(body=None, salt=None) for link in links], head) is None


@given(bodies, st.data())
def test_any_altered_or_missing_link_is_named(texts, data):
    links, head = sealed(texts)
    at = data.draw(st.integers(0, len(links) - 1))
    link = links[at]
    for replacement in ([link._replace(body=link.body + "!")], [link._replace(envelope=(at + 1, "paid"))], []):
        assert chain.first_break([*links[:at], *replacement, *links[at + 1 :]], head) == at + 1
