"""The models and connections of `hypha.toml`."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveFloat

from domainpacks import bundled
from hypha_infra.deployment import Section, plugin
from runs.adapters.base import Connection, Model


def _with_default_model(tables: Any) -> Any:
    """`HYPHA_MODEL=provider:model` stands for a `[models.default]` table."""
    chosen = os.environ.get("HYPHA_MODEL")
    if not chosen or not isinstance(tables, dict):
        return tables
    provider, _, model = chosen.partition(":")
    if not model:
        raise ValueError(f"HYPHA_MODEL is provider:model, such as openai:gpt-4o, not {chosen!r}")
    return {**tables, "default": {"provider": provider, "model": model}}


def _with_samples(tables: Any) -> Any:
    return {**bundled.CONNECTIONS, **tables} if isinstance(tables, dict) else tables


Models = Annotated[
    dict[str, Annotated[Model, plugin("hypha.models", "provider")]], BeforeValidator(_with_default_model)
]
Connections = Annotated[
    dict[str, Annotated[Connection, plugin("hypha.connections", "kind")]], BeforeValidator(_with_samples)
]


class Workers(Section):
    # How long after a worker dies its runs are taken over.
    lease_seconds: PositiveFloat = 10
