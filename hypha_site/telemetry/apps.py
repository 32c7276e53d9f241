from importlib import import_module

from django.apps import AppConfig


class Telemetry(AppConfig):
    name = "hypha_site.telemetry"

    def ready(self) -> None:
        import_module("hypha_site.telemetry.tasks")
