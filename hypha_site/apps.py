from importlib import import_module

from django.apps import AppConfig


class HyphaSite(AppConfig):
    name = "hypha_site"

    def ready(self) -> None:
        import_module("hypha_site.celery")
        import_module("hypha_site.trail")
