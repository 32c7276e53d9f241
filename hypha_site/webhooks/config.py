"""The `[webhooks.NAME]` tables of `hypha.toml`."""

import base64
import binascii
from contextlib import suppress
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from access.principals import DEFAULT_TENANT
from hypha_infra.deployment import SECRETS, Section, secret_from

EventType = Literal[
    "approval.requested",
    "approval.decided",
    "approval.closed",
    "run.completed",
    "run.failed",
    "run.cancelled",
    "conflict.opened",
    "conflict.closed",
]


def signing_keys(variable: str) -> list[bytes]:
    """Several, with spaces between them, while one replaces another."""
    secrets = [secret.removeprefix("whsec_") for secret in secret_from(variable).split()]
    SECRETS.update(secrets)
    with suppress(binascii.Error):
        keys = [base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True) for secret in secrets]
        if keys and all(24 <= len(key) <= 64 for key in keys):
            return keys
    raise ValueError(f"the environment variable {variable} must hold whsec_ and then 24 to 64 bytes in base64")


def _holds_signing_keys(variable: str) -> str:
    signing_keys(variable)
    return variable


class Webhook(Section):
    connection: str
    path: str = Field("", pattern=r"^(/[A-Za-z0-9._~%!$&'()*+,;=:@/-]*)?$")
    secret_env: Annotated[str, AfterValidator(_holds_signing_keys)]
    tenant: str = DEFAULT_TENANT
    events: frozenset[EventType] = Field(frozenset(get_args(EventType)), min_length=1)
    timeout: float = Field(15, gt=0, le=30)
