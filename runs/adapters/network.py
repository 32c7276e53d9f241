"""What every adapter that speaks HTTP shares: how long to wait, and how to quote an error."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from hypha_core.redaction import mask_secrets
from hypha_infra.deployment import SECRETS
from runs.adapters.base import Failure

CONNECT_SECONDS = 10
# Below the five seconds after which uvicorn, Node and Apache close an idle connection.
IDLE_SECONDS = 4
EXCERPT_CHARS = 4000


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date."""
    if header and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header or "").timestamp() - time.time())
    return 0


def failure_behind(error: BaseException | None) -> Failure | None:
    """A Failure that one of our hooks raised inside an SDK, which then wrapped it."""
    while error and not isinstance(error, Failure):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error if isinstance(error, Failure) else None


def excerpt(text: str) -> str:
    """The start of another party's error. Masked first, since half a secret would not be recognised later."""
    masked: str = mask_secrets(text, SECRETS).strip()
    return masked if len(masked) <= EXCERPT_CHARS else masked[:EXCERPT_CHARS] + "…"
