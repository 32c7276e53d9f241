"""Log lines hold no secrets and no bodies."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from hypha_core.redaction import mask_all
from hypha_infra.deployment import SECRETS


class MaskingFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return str(mask_all(super().format(record), SECRETS))

    def formatException(self, ei: Any) -> str:
        """The stack and the kind of error. Its message may quote a row or a request, so that stays out."""
        kind, error, stack = ei
        sqlstate = getattr(error.__cause__, "sqlstate", None)
        name = f"{kind.__module__}.{kind.__qualname__}" + (f" (SQLSTATE {sqlstate})" if sqlstate else "")
        return "".join(traceback.format_tb(stack)) + name


class JsonFormatter(MaskingFormatter):
    """One object a line. Its parts are masked before they are encoded, since escaping would disguise a secret."""

    def format(self, record: logging.LogRecord) -> str:
        said = {"message": record.getMessage()}
        if record.exc_info and record.exc_info[0]:
            said["exception"] = self.formatException(record.exc_info)
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        about = {"time": at, "level": record.levelname, "logger": record.name, "process": record.process}
        return json.dumps(about | mask_all(said, SECRETS))
