from memory.admin import page, tables

__all__ = ["page", "tables"]
