"""Tries the readings of a file in turn, and keeps the first that holds."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ..._core import ModelError
from ...graph import CELLS, Graph
from ..tracing.errors import MixesRows, Refusal, WrongAxes
from ..tracing.tags import Axes
from . import readings
from .errors import InputTooLarge, Misfit, WrongSize
from .file import File
from .readings import Reading
from .signature import Signature
from .translation import Translation

# A graph whose length is open, or too short to tell first, previous and last apart, is traced at
# both of these, and must give the same model.
_PROBES = (4, 7)
_MORE_ROWS = 11
_MAX_WASTED_BUDGETS = 1.5  # On readings that fail; most do so at once.
_MANY_FRAMES = 256  # Above this, the probes are tried first because they are quicker.


def translate(file: File, signature: Signature) -> Translation:
    return _Search(file, signature).run()


class _Search:
    def __init__(self, file: File, signature: Signature) -> None:
        self._file = file
        self._signature = signature
        self._failures: list[tuple[tuple[bool, int], Refusal]] = []
        self._wasted = 0.0
        self._mixing: set[tuple[Axes, ...]] = set()
        self._over_time = readings.over_time(signature)

    def run(self) -> Translation:
        """A reading with memory wins, since a cell can also be read as a function of h and x."""
        stateless = []
        for found in self._translations():
            if found.has_memory:
                return found
            # Without memory nothing confirms a reading, so no likelier one may be left untried.
            skipped = any(isinstance(error, InputTooLarge) for _, error in self._failures)
            if _has_plain_frames(found) and not found.trace.write_out_cells and not skipped:
                stateless.append(found)
        if confirmed := next(filter(self._holds_for_more_rows, stateless), None):
            return confirmed
        if not self._failures:
            shapes = {entry.name: entry.shape for entry in self._signature.inputs}
            raise ModelError(
                f"cannot find a batch, a time and a frame in the inputs {shapes}; "
                "fix the open sizes of a frame with shapes="
            )
        error = max(self._failures, key=lambda failure: failure[0])[1]
        option = error.option and f". {error.option}"
        raise ModelError(f"{error}{option}{self._signature.hint(isinstance(error, Misfit))}")

    def _holds_for_more_rows(self, found: Translation) -> bool:
        """Along a batch of two, a shift in time by two steps would look like a constant."""
        inputs = zip(self._signature.inputs, found.reading.axes, strict=True)
        is_open = any(a.batch is not None and (e.shape or ())[a.batch] is None for e, a in inputs)
        earlier = len(self._failures)
        if not is_open or self._attempt(
            found.reading._replace(batch=_MORE_ROWS), found.trace.steps
        ):
            return True
        # The batch may be declared open, and still be written into a Reshape.
        return any(isinstance(error, WrongSize) for _, error in self._failures[earlier:])

    def _translations(self) -> Iterator[Translation]:
        for reading in self._over_time:
            if reading.steps != 1 and (found := self._sequence(reading)):
                yield found
        frames = readings.per_frame(self._signature)
        for write_out in (False, True) if self._signature.has_cells else (False,):
            for reading in frames:
                found = self._attempt(reading, 1, write_out=write_out)
                if found and found.has_memory and self._cells_read_time_first():
                    found.graph = found.graph._replace(batch_first=False)
                if found:
                    yield found
        for reading in self._over_time:
            if reading.steps == 1 and (found := self._sequence(reading)):
                yield found

    def _sequence(self, reading: Reading) -> Translation | None:
        steps = reading.steps or 0
        probe_first = steps < 3 or steps * reading.batch > _MANY_FRAMES
        if probe_first and (found := self._at_lengths(reading, *_PROBES)):
            return found if self._holds_at_any_length(found) else None
        if steps:
            return self._at_lengths(reading, steps, steps) if steps >= 3 else None
        # PyTorch's newer exporter can declare the length open, and still write it into a Reshape.
        error = self._failures[-1][1]
        sizes = error.target if isinstance(error, WrongSize) else []
        fixed = (self._sequence(reading._replace(steps=size)) for size in sizes[:4] if size > 0)
        return next(filter(None, fixed), None)

    def _at_lengths(self, reading: Reading, steps: int, other_steps: int) -> Translation | None:
        found = self._attempt(reading, steps)
        if not found or (steps == other_steps and not self._signature.lengths):
            return found
        return self._same_at(found, other_steps)

    def _same_at(self, found: Translation, steps: int) -> Translation | None:
        """The translation at another length, if it is the same model."""
        other = self._attempt(found.reading, steps, short=1)
        if other and not _same(found.graph, other.graph):
            reason = "what the model computes depends on the length of the sequence"
            self._fail(other, Refusal(f"{reason}; export it without that dependence"))
            return None
        return other

    def _holds_at_any_length(self, found: Translation) -> bool:
        if not any(node.op in ("first", "last") for node in found.graph.nodes):
            return True
        if found.trace.picks_by_length:
            reason = "it picks a step from a sequence that was shifted or spliced in time"
            advice = "If the length is fixed, say so in shapes="
            self._fail(found, Refusal(f"{reason}, so the result depends on the length", advice))
            return False
        reach = found.trace.reach
        return not reach or bool(self._same_at(found, found.trace.steps + reach))

    def _attempt(
        self, reading: Reading, steps: int, *, short: int = 0, write_out: bool = False
    ) -> Translation | None:
        translation = Translation(self._file, self._signature, reading, steps, short)
        translation.trace.write_out_cells = write_out
        # An open batch is also tried at one sequence, which would hide that the file mixes them.
        if reading.axes in self._mixing or self._wasted > _MAX_WASTED_BUDGETS:
            return None
        try:
            return translation.run()
        except Refusal as error:
            self._fail(translation, error)
            return None

    def _fail(self, translation: Translation, error: Refusal) -> None:
        """The failure to report is the one that got furthest."""
        rank = not isinstance(error, WrongAxes | Misfit), translation.trace.progress
        if isinstance(error, MixesRows) and len(translation.reading.axes) == 1:
            self._mixing.add(axes := translation.reading.axes)
            if (self._signature.inputs[0].shape or ())[axes[0].batch or 0] is None:
                error.option = "If it is meant for a batch of one, say so in shapes="
        error.__cause__ = error.__context__ = None  # These would keep every trace alive.
        self._wasted += translation.trace.budget.share_spent
        self._failures.append((rank, error.with_traceback(None)))

    def _cells_read_time_first(self) -> bool:
        """For a frame `[1, 1, features]`: whether only its first axis reaches a cell as time."""
        reaching = set()
        lead = readings.leads(self._signature)[0]
        has_both_axes = len(lead.shape or ()) > 2 or lead.dtype.kind != "f"
        for reading in self._over_time if self._signature.has_cells and has_both_axes else ():
            if reading.steps == reading.batch == 1 and reading.has_batch_axis:
                translation = Translation(self._file, self._signature, reading, _PROBES[0])
                # A fixed Reshape shows nothing: exporters write one for a Transpose of unit axes.
                translation.trace.declared_steps = None
                with contextlib.suppress(Refusal):  # Only the way to the first cell matters.
                    translation.interpret()
                if any(node.op in CELLS for node in translation.trace.program.nodes):
                    reaching.add(reading.batch_first)
        return reaching == {False}


def _has_plain_frames(found: Translation) -> bool:
    """Without memory, a frame of several axes is more likely a sequence that was refused."""
    for entry, axes in zip(found.signature.inputs, found.reading.axes, strict=True):
        if sum(size != 1 and axis not in axes for axis, size in enumerate(entry.shape or ())) > 1:
            return False
    return True


def _same(one: Graph, other: Graph) -> bool:
    def outline(graph: Graph) -> object:
        nodes = [(n.op, n.inputs, n.attributes, set(n.weights)) for n in graph.nodes]
        return graph.outputs, nodes

    return outline(one) == outline(other) and all(
        np.array_equal(weight, twin.weights[name], equal_nan=True)
        for node, twin in zip(one.nodes, other.nodes, strict=True)
        for name, weight in node.weights.items()
    )
