"""Log lines hold no secrets and no bodies."""

import logging
import traceback
from typing import Any

from hypha_core.redaction import mask_cards, mask_secrets
from hypha_infra.deployment import SECRETS


class MaskingFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return mask_cards(mask_secrets(super().format(record), SECRETS))

    def formatException(self, ei: Any) -> str:
        """The stack and the kind of error. Its message may quote a row or a request, so that stays out."""
        kind, error, stack = ei
        sqlstate = getattr(error.__cause__, "sqlstate", None)
        name = f"{kind.__module__}.{kind.__qualname__}" + (f" (SQLSTATE {sqlstate})" if sqlstate else "")
        return "".join(traceback.format_tb(stack)) + name
