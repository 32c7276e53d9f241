from django.apps import AppConfig


class Transfer(AppConfig):
    name = "memory.transfer"
    verbose_name = "Memory"
