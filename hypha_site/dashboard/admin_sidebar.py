"""The admin's sidebar: the way back, the review queue, then each app's tables that the person may open."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from memory.models import QueueItem


def groups(request: HttpRequest) -> list[dict[str, Any]]:
    first, rest = [{"title": "Dashboard", "link": "/", "icon": "space_dashboard", "active": False}], []
    for app in admin.site.get_app_list(request):
        items = {table["model"]: {"title": table["name"], "link": table["admin_url"]} for table in app["models"]}
        if item := items.pop(QueueItem, None):
            first.append(item | {"icon": "rule"})
        rest.append({"title": app["name"], "items": list(items.values())})
    return [{"items": first}, *rest]
