"""Watches the operators that cut along time.

A graph is traced at a few lengths only. After a shift or a splice, a step that it picks can be the
last one at those lengths, and padding or another value at others.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..tracing.errors import Refusal
from ..tracing.tags import BEFORE, Array, features_of, is_time_axis, rows_of, steps_of
from ..tracing.trace import Trace


def note_cut(trace: Trace, tags: Array, axis: int, kept: Any, distances: Iterable[int]) -> None:
    """`kept` indexes `axis`, at these distances from its ends."""
    if trace.declared_steps is not None or not is_time_axis(tags, axis):
        return
    places = np.moveaxis(tags, axis, 0).reshape(tags.shape[axis], -1)
    steps = steps_of(places).max(1)
    if steps[kept].size == 1:
        trace.picks_by_length |= not _is_one_stream(trace, places, steps)
    elif not np.array_equal(np.sort(steps[kept], axis=None), np.arange(trace.steps)):
        trace.reach += max([1, *distances])


def _is_one_stream(trace: Trace, places: Array, steps: Array) -> bool:
    """Whether neighbouring places hold neighbouring steps, all computed alike."""
    if (steps == BEFORE).any():  # A cache, which is handed on rather than returned.
        return True
    if steps.min() < 0 or set(np.diff(steps).tolist()) not in ({1}, {-1}):
        return False
    if not trace.reach:
        return True
    table = features_of(places[np.argsort(steps)][:, rows_of(places).max(0) == 0])
    if len(steps) != trace.steps:
        return bool((table == table[0]).all())
    try:
        trace.each_step(table)
    except Refusal:
        return False
    return True
