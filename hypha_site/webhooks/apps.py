from importlib import import_module

from django.apps import AppConfig


class Webhooks(AppConfig):
    name = "hypha_site.webhooks"

    def ready(self) -> None:
        import_module("hypha_site.webhooks.queueing")
