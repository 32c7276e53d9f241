"""The overview's charts, as SVG drawn from tallies."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from hypha_core.jsontext import dumps
from hypha_site.dashboard import tags
from hypha_site.dashboard.models import Tally
from hypha_site.dashboard.tallies import WIDTHS

# There are six colours, and the last is for all the rest.
NAMED = 5
HEIGHT = 100


@dataclass
class Sum:
    count: int = 0
    failed: int = 0
    seconds: float = 0
    tokens: int = 0
    cost: float = 0
    unpriced: int = 0

    def add(self, count: int, failed: int, seconds: float, tokens: int, cost: float, unpriced: int) -> None:
        self.count += count
        self.failed += failed
        self.seconds += seconds
        self.tokens += tokens
        self.cost += cost
        self.unpriced += unpriced

    @property
    def mean_seconds(self) -> float | None:
        return self.seconds / self.count if self.count else None


class Measure(NamedTuple):
    title: str
    field: str
    said: Callable[[Any], str]


class Chart(NamedTuple):
    title: str
    total: str
    top: str
    paths: SafeString
    # JSON: each bucket's value, by its place, for the pointer to read out.
    values: str


MEASURES = [
    Measure("Failures", "failed", tags.number),
    Measure("Mean latency", "mean_seconds", tags.duration),
    Measure("Tokens", "tokens", tags.number),
    Measure("Cost", "cost", tags.dollars),
]


def figures(tenant: str, width: int, by: str) -> dict[str, Any]:
    count = WIDTHS[width]
    first = (int(time.time()) // width - count + 1) * width
    starts = [datetime.fromtimestamp(first + place * width, UTC) for place in range(count)]
    tallies = Tally.objects.filter(tenant=tenant, width=width, by=by, start__range=(starts[0], starts[-1]))
    rows: list[Any] = list(
        tallies.values_list("name", "start", "count", "failed", "seconds", "tokens", "cost", "unpriced")
    )
    totals: dict[str, Sum] = defaultdict(Sum)
    for name, _, *counts in rows:
        totals[name].add(*counts)
    ranked = sorted(totals, key=lambda name: (-totals[name].count, name))
    colours = {name: min(place, NAMED) for place, name in enumerate(ranked)}
    cells: dict[tuple[int, int], Sum] = defaultdict(Sum)
    columns: dict[int, Sum] = defaultdict(Sum)
    whole = Sum()
    for name, start, *counts in rows:
        place = (int(start.timestamp()) - first) // width
        for each in (cells[colours[name], place], columns[place], whole):
            each.add(*counts)
    measures = [Measure("Runs" if by == "pack" else "Model calls", "count", tags.number), *MEASURES]
    return {
        "charts": [_chart(measure, dict(sorted(cells.items())), columns, whole) for measure in measures],
        "series": [(name, colours[name], totals[name]) for name in ranked],
        "starts": starts,
        "width": width,
        "unpriced": whole.unpriced,
    }


def _chart(measure: Measure, cells: dict[tuple[int, int], Sum], columns: dict[int, Sum], whole: Sum) -> Chart:
    values = {cell: value for cell, counted in cells.items() if (value := getattr(counted, measure.field))}
    by_place = {place: getattr(counted, measure.field) for place, counted in columns.items()}
    # Means do not add up, so they are drawn as marks and not as a stack.
    stacks = measure.field != "mean_seconds"
    top = _round_up(max((by_place if stacks else values).values(), default=0))
    reached: dict[int, float] = defaultdict(float)
    outlines: dict[int, list[str]] = defaultdict(list)
    for (colour, place), value in values.items():
        height = value / top * HEIGHT
        reached[place] = reached[place] * stacks + height
        outlines[colour].append(f"M{place}.12 {HEIGHT - reached[place]:.1f}h.76v{height if stacks else 3:.1f}h-.76z")
    paths = format_html_join("", '<path class="series-{}" d="{}"/>', ((c, "".join(d)) for c, d in outlines.items()))
    said = dumps({str(place): measure.said(value) for place, value in by_place.items()})
    total = measure.said(getattr(whole, measure.field))
    return Chart(measure.title, total, measure.said(top) if top else "", paths, said)


def _round_up(value: float) -> float:
    if not value:
        return 0
    power = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / power) * power
