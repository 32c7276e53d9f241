"""Adds people, and gives them passwords."""

import secrets
from collections.abc import Collection

from django.db import IntegrityError, transaction

from access.models import Person
from access.principals import PEOPLE, Principal, Right, Role
from access.problems import conflict, invalid, not_found


def add(by: Principal, username: str, roles: Collection[Role]) -> str:
    """The new person's generated password."""
    by.require(Right.ADMINISTER)
    if not roles or not PEOPLE.issuperset(roles):
        raise invalid("A person holds one or more of the roles owner, operator and reviewer.")
    try:
        with transaction.atomic():
            Person.objects.create(username=username, tenant=by.tenant, roles=sorted(roles))
            return reset_password(by, username)
    except IntegrityError:
        raise conflict("USERNAME_TAKEN", f"Somebody is already called {username}.") from None


def reset_password(by: Principal, username: str) -> str:
    by.require(Right.ADMINISTER)
    person = Person.objects.filter(tenant=by.tenant, username=username).first()
    if person is None:
        raise not_found("person")
    password = secrets.token_urlsafe(15)
    person.set_password(password)
    person.save(update_fields=["password"])
    return password
