from django.apps import apps
from django.db import connection

from hypha_site.userdata.holdings import ERASED_WITH, OF_SESSIONS, OF_USERS, WORDLESS

DECLARED = [*OF_SESSIONS, *OF_USERS, *ERASED_WITH, *WORDLESS]


def can_hold_words(model):
    kinds = " ".join(field.db_type(connection) or "" for field in model._meta.concrete_fields)
    return any(kind in kinds for kind in ("text", "char", "json", "bytea", "vec"))


def test_every_model_that_can_hold_words_is_erased_or_declared_wordless():
    undeclared = {model._meta.label for model in apps.get_models() if can_hold_words(model)} - set(DECLARED)
    assert {label for label in undeclared if not apps.get_model(label)._meta.proxy} == set(), (
        "Add each to hypha_site/userdata/holdings.py."
    )


def test_each_declaration_names_a_model_once():
    assert len({apps.get_model(label) for label in DECLARED}) == len(DECLARED)


def test_a_model_that_names_a_user_is_not_wordless():
    columns = {label: {field.name for field in apps.get_model(label)._meta.fields} for label in WORDLESS}
    assert [label for label, names in columns.items() if names & {"user_id", "user_ids"}] == []
