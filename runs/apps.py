from importlib import import_module

from django.apps import AppConfig


class Runs(AppConfig):
    name = "runs"

    def ready(self) -> None:
        """Whichever process appends events must know every projection."""
        import_module("runs.approvals")
        import_module("runs.extraction")
