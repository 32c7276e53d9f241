from typing import Any

api: list[Any] = []
