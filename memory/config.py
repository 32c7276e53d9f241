"""The `[memory]` section of `hypha.toml`."""

from functools import cached_property
from typing import Annotated

from hypha_core.jsontext import content_hash
from hypha_infra.deployment import Section, plugin
from memory.embedders import Embedder
from memory.embedders.onnx import Onnx
from memory.lifecycle.config import Lifecycle
from memory.rules.ranking import Weights
from memory.sources import Source

AnyEmbedder = Annotated[Embedder, plugin("hypha.embedders", "provider")]


class Memory(Section):
    embedder: AnyEmbedder = Onnx()
    ranking: Weights = Weights()
    sources: dict[str, Annotated[Source, plugin("hypha.memory_sources", "provider")]] = {}
    lifecycle: Lifecycle = Lifecycle()

    @cached_property
    def ranking_revision(self) -> str:
        """Changes when a weight does, so that two retrievals' scores can be told comparable."""
        return content_hash(self.ranking.model_dump())[7:19]
