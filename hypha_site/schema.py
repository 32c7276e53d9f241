"""The OpenAPI schema, and the names in it from which generated clients take their classes and methods."""

import re
from functools import cache
from typing import Any

from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef, GenerateJsonSchema

from access.wire import Page


class Generator(SchemaGenerator):
    def get_schema(self, request: Any = None, public: bool = False) -> Any:
        """Anyone may ask for it, and making it takes about a second, so what is served is made once."""
        return _served() if request else super().get_schema(request, public)  # type: ignore[no-untyped-call]


@cache
def _served() -> Any:
    return Generator().get_schema(public=True)  # type: ignore[no-untyped-call]


class Schema(AutoSchema):
    def get_operation_id(self) -> str:
        """A page is listed, and only one of its rows is retrieved."""
        answers: Any = self.get_response_serializers()
        answer = answers.get(200) if isinstance(answers, dict) else answers
        name = super().get_operation_id()
        return re.sub("_retrieve$", "_list", name) if isinstance(answer, type) and issubclass(answer, Page) else name


_owners: dict[str, str] = {}


def _distinct(path: str) -> str:
    """A run and a memory each have a `Status`. Of classes with one name, all but the first get their app's too."""
    name = path.rpartition(".")[2]
    for candidate in (name, path.partition(".")[0].title().replace("_", "") + name):
        if _owners.setdefault(candidate, path) == path:
            return candidate
    return re.sub(r"\W|_", "", path.title())


class _DistinctNames(GenerateJsonSchema):
    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        path, _, identity = core_mode_ref[0].partition(":")
        return super().get_defs_ref((CoreRef(f"{_distinct(path)}:{identity}"), core_mode_ref[1]))


class GenericShapes(PydanticExtension):
    priority = 1

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        """`Page[RunView]` becomes `PageOfRunView`: a component's name may hold no brackets."""
        name = super().get_name(auto_schema, direction)  # type: ignore[no-untyped-call]
        return (
            re.sub(r"\W", "", name.replace("[", "Of")) if "[" in name else _distinct(f"{self.target.__module__}.{name}")
        )

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        """The library's own lets the first class of a name stand for all."""
        schema = self.target.model_json_schema(
            ref_template="#/components/schemas/{model}", schema_generator=_DistinctNames, mode="serialization"
        )
        for name, part in schema.pop("$defs", {}).items():
            auto_schema.registry.register_on_missing(ResolvedComponent(name, ResolvedComponent.SCHEMA, part, name))
        return schema
