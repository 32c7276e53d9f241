import pytest

from hypha_core.redaction import MASK, mask_cards, mask_path, mask_secrets


def test_secrets_are_masked_in_keys_and_values_longest_first():
    masked = mask_secrets({"tok-123": ["sent tok-123456", 7]}, ["tok-123", "tok-123456"])
    assert masked == {MASK: [f"sent {MASK}", 7]}


def test_a_path_reaches_through_lists_and_wildcards():
    value = {"cards": [{"number": "1", "brand": "x"}, {"number": "2"}], "by": {"a": {"pin": 1}}}
    masked = mask_path(mask_path(value, ["cards", "number"]), ["by", "*", "pin"])
    assert masked == {"cards": [{"number": MASK, "brand": "x"}, {"number": MASK}], "by": {"a": {"pin": MASK}}}


@pytest.mark.parametrize("card", ["4111111111111111", "4111 1111 1111 1111", "3782-822463-10005"])
def test_a_card_number_is_masked_between_japanese_characters(card):
    assert mask_cards(f"カードは{card}です") == f"カードは{MASK}です"


def test_a_long_order_id_is_no_card():
    assert mask_cards("order 4111111111111112") == "order 4111111111111112"
