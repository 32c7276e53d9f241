from typing import Any

from django.urls import path

from access import feeds
from access.sockets import FeedConsumer

api: list[Any] = []
sockets: list[Any] = [path("feed", FeedConsumer.as_asgi(source=feeds.activity))]
