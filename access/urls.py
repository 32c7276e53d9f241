from typing import Any

from django.urls import path

from access import feeds
from access.api import Audit, Tokens
from access.sockets import FeedConsumer

api: list[Any] = [path("tokens", Tokens.as_view()), path("audit", Audit.as_view())]
sockets: list[Any] = [path("feed", FeedConsumer.as_asgi(source=feeds.activity))]
