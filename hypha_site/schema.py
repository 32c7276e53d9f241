"""Names in the OpenAPI schema, from which generated clients take their classes and methods."""

import re
from typing import Any

from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.openapi import AutoSchema

from access.wire import Page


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
