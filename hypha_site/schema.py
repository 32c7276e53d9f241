"""The OpenAPI schema, and the names in it from which generated clients take their classes and methods."""

import re
from functools import cache
from typing import Any

from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema

from access.wire import Page


class Generator(SchemaGenerator):
    def get_schema(self, request: Any = None, public: bool = False) -> Any:
        """Anyone may ask for it, and making it takes about a second, so what is served is made once."""
        return _served() if request else super().get_schema(request, public)


@cache
def _served() -> Any:
    return Generator().get_schema(public=True)


class Schema(AutoSchema):
    def get_operation_id(self) -> str:
        """A page is listed, and only one of its rows is retrieved."""
        answers: Any = self.get_response_serializers()
        answer = answers.get(200) if isinstance(answers, dict) else answers
        name = super().get_operation_id()
        return re.sub("_retrieve$", "_list", name) if isinstance(answer, type) and issubclass(answer, Page) else name


class GenericShapes(PydanticExtension):
    priority = 1

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        """`Page[RunView]` becomes `PageOfRunView`: a component's name may hold no brackets."""
        name = super().get_name(auto_schema, direction)  # type: ignore[no-untyped-call]
        return re.sub(r"\W", "", name.replace("[", "Of"))
