from typing import Any

from django.urls import path

from access.sockets import FeedConsumer, FeedQuery
from memory import feed
from memory.api import contexts, index, lifecycle, records, review, working
from memory.shapes import ScopeRef
from memory.transfer import api as transfer


class ScopeFeedQuery(ScopeRef, FeedQuery):
    pass


api: list[Any] = [
    path("retrievals", records.Retrievals.as_view()),
    path("retrievals/<uuid:id>", records.StoredRetrieval.as_view()),
    path("contexts", contexts.Contexts.as_view()),
    path("memories", records.Memories.as_view()),
    path("memories/batch", records.Batches.as_view()),
    path("memories/<uuid:id>", records.Memory.as_view()),
    path("memories/<uuid:id>/corrections", records.Corrections.as_view()),
    path("memories/<uuid:id>/invalidate", records.Invalidate.as_view()),
    path("memories/<uuid:id>/history", records.History.as_view()),
    path("memories/<uuid:id>/verify", review.Verify.as_view()),
    path("memories/<uuid:id>/restore", review.Restore.as_view()),
    path("memories/<uuid:id>/widen", review.Widen.as_view()),
    path("memories/<uuid:id>/flags", review.Flag.as_view()),
    path("conflicts", review.Conflicts.as_view()),
    path("conflicts/<uuid:id>/resolution", review.Resolve.as_view()),
    path("tombstones", review.Tombstones.as_view()),
    path("tombstones/<uuid:id>", review.LiftTombstone.as_view()),
    path("memory-index", index.Index.as_view()),
    path("memory-index/dead-letters", index.DeadLetters.as_view()),
    path("memory-index/retry", index.Retry.as_view()),
    path("memory-index/discard", index.Discard.as_view()),
    path("memory-lifecycle/dead-letters", lifecycle.DeadLetters.as_view()),
    path("memory-lifecycle/retry", lifecycle.Retry.as_view()),
    path("memory-lifecycle/discard", lifecycle.Discard.as_view()),
    path("working-memory", working.Values.as_view()),
    path("working-memory/<path:key>", working.ValueAtKey.as_view()),
    *transfer.routes,
]
sockets: list[Any] = [path("memories", FeedConsumer.as_asgi(source=feed.changes, query=ScopeFeedQuery))]
