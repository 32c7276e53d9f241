from typing import Any

api: list[Any] = []
sockets: list[Any] = []
