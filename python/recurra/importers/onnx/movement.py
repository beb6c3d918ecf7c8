"""Operators that only move elements. They run alike on values and on tags."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..tracing.errors import Refusal
from ..tracing.registry import Handler
from ..tracing.tags import Array, Live, is_time_axis, tags_of, tensor_of
from ..tracing.trace import Trace
from .cuts import note_cut
from .errors import WrongSize
from .file import Operator
from .registry import fixed, handles, integers

_TO_THE_END = 10**9  # Exporters write "no bound" as this or more.


class Mover:
    """What a moving operator may ask, beside its arrays."""

    def __init__(self, trace: Trace, op: Operator, tagged: bool) -> None:
        self.trace = trace
        self.op = op
        self.tagged = tagged

    def spend(self, shape: Any) -> None:
        self.trace.budget.spend(shape, tagged=self.tagged)

    def setting(self, name: str, given: Any) -> Any:
        """Integers that were an attribute in old opsets, and are an input in newer ones."""
        found = self.op.get(name) if given is None else given
        return None if found is None else integers(found)

    def note_cut(self, x: Array, axis: int, kept: Any, bounds: Iterable[int]) -> None:
        if self.tagged:
            note_cut(self.trace, x, axis, kept, (d for d in map(abs, bounds) if d < _TO_THE_END))


def moves(*names: str, data: slice | tuple[int, ...] = (0,)) -> Callable[[Handler], Handler]:
    """Registers a function of arrays. The inputs other than `data` must be constants."""

    def register(function: Handler) -> Handler:
        @handles(*names)
        def handler(trace: Trace, op: Operator, *inputs: Any) -> Any:
            moved = range(len(inputs))[data] if isinstance(data, slice) else data
            live = [x for slot, x in enumerate(inputs) if slot in moved and isinstance(x, Live)]
            arrays = [
                x if x is None else tags_of(x) if live and slot in moved else fixed(trace, x)
                for slot, x in enumerate(inputs)
            ]
            result = function(Mover(trace, op, bool(live)), *arrays)
            parts = result if isinstance(result, list) else [result]
            return [tensor_of(x, live[0].integer) if live else np.asarray(x) for x in parts]

        return handler

    return register


@moves("Identity")
def _identity(mover: Mover, x: Array) -> Array:
    return x


@moves("Dropout")
def _dropout(mover: Mover, x: Array, ratio: Any = None, training: Any = None) -> Array:
    mover.op.asked.update(("ratio", "seed"))
    if training is not None and training.any():
        raise Refusal("it is in training mode; export the model in evaluation mode")
    return x


@moves("Transpose")
def _transpose(mover: Mover, x: Array) -> Array:
    return x.transpose(mover.op.get("perm"))


@moves("Squeeze")
def _squeeze(mover: Mover, x: Array, axes: Any = None) -> Array:
    axes = mover.setting("axes", axes)
    return x.squeeze(tuple(axes) if axes else None)


@moves("Unsqueeze")
def _unsqueeze(mover: Mover, x: Array, axes: Any = None) -> Array:
    return np.expand_dims(x, tuple(mover.setting("axes", axes)))


@moves("Flatten")
def _flatten(mover: Mover, x: Array) -> Array:
    axis = mover.op.get("axis", 1)
    mover.spend(x.shape)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@moves("Reshape")
def _reshape(mover: Mover, x: Array, target: Array) -> Array:
    copies = not mover.op.get("allowzero", 0)
    shape = [x.shape[i] if copies and not size else size for i, size in enumerate(integers(target))]
    mover.spend([size for size in shape if size] if not x.size else x.shape)
    if mover.tagged and -1 not in shape and math.prod(shape) != x.size:
        shape = _at_traced_length(mover.trace, x, shape)
    try:
        return x.reshape(shape)
    except ValueError:
        raise WrongSize(x.shape, shape) from None


def _at_traced_length(trace: Trace, tags: Array, shape: list[int]) -> list[int]:
    """A shape that has the exported length written into it, with the traced length instead."""
    declared = trace.declared_steps
    before = [axis for axis in range(tags.ndim) if is_time_axis(tags, axis)]
    if not declared or len(before) != 1 or math.prod(shape) * trace.steps != tags.size * declared:
        return shape
    for axis in sorted(range(len(shape)), key=lambda axis: abs(axis - before[0])):
        if shape[axis] % declared == 0:
            resized = [*shape[:axis], shape[axis] // declared * trace.steps, *shape[axis + 1 :]]
            result = tags.reshape(resized)
            if [other for other in range(len(shape)) if is_time_axis(result, other)] == [axis]:
                return resized
    return shape


@moves("Concat", data=slice(None))
def _concat(mover: Mover, *parts: Array) -> Array:
    mover.spend([sum(part.size for part in parts)])
    filled = [part for part in parts if part.shape != (0,)] or parts
    return np.concatenate(filled, mover.op.require("axis"))


@moves("Split")
def _split(mover: Mover, x: Array, sizes: Any = None) -> list[Array]:
    axis, count = mover.op.get("axis", 0), len(mover.op.outputs)
    sizes = mover.setting("split", sizes)
    if mover.op.get("num_outputs", count) != count:
        raise ValueError("num_outputs is not the number of outputs")
    if not sizes:
        return np.split(x, np.arange(1, count) * -(-x.shape[axis] // count), axis)
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"cannot split {x.shape[axis]} into {sizes}")
    return np.split(x, np.cumsum(sizes)[:-1], axis)


@moves("Slice")
def _slice(
    mover: Mover, x: Array, starts: Any = None, ends: Any = None, axes: Any = None, by: Any = None
) -> Array:
    starts, ends = mover.setting("starts", starts), mover.setting("ends", ends)
    axes = mover.setting("axes", axes) or range(len(starts))
    strides = [1] * len(starts) if by is None else integers(by)
    index = [slice(None)] * x.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        size = x.shape[axis]
        clamped = any(size < abs(bound) < _TO_THE_END for bound in (start, end))
        if clamped and mover.tagged and is_time_axis(x, axis):
            raise Refusal(f"it keeps only steps {start} to {end}; cut sequences outside the model")
        index[axis] = slice(max(start, -size), end, stride)
        mover.note_cut(x, axis, index[axis], (start, end))
    return x[tuple(index)]


@moves()  # Gather is registered with the ids, since it is also an embedding.
def gather(mover: Mover, x: Array, indices: Array) -> Array:
    axis = range(x.ndim)[mover.op.get("axis", 0)]
    mover.spend([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])
    mover.note_cut(x, axis, indices, map(int, indices.flat))
    return np.asarray(x.take(indices, axis))


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = indices
    return tuple(grid)


@moves("GatherElements")
def _gather_elements(mover: Mover, x: Array, indices: Array) -> Array:
    mover.spend([*indices.shape, *x.shape[indices.ndim :]])
    return x[_along(indices, mover.op.get("axis", 0))]


@moves("GatherND")
def _gather_nd(mover: Mover, x: Array, indices: Array) -> Array:
    shared = mover.op.get("batch_dims", 0)
    mover.spend([*indices.shape[:-1], *x.shape[shared + indices.shape[-1] :]])
    leading = np.indices(indices.shape[:-1], sparse=True)[:shared]
    return np.asarray(x[(*leading, *np.moveaxis(indices, -1, 0))])


@moves("ScatterElements", "Scatter", "ScatterND", data=(0, 2))
def _scatter(mover: Mover, x: Array, indices: Array, updates: Array) -> Array:
    if mover.op.get("reduction", "none") != "none":
        raise Refusal("scattering with a reduction is not supported")
    mover.spend(x.shape)
    result = x.copy()
    if mover.op.type == "ScatterND":
        mover.spend([*indices.shape[:-1], *x.shape[indices.shape[-1] :]])
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
    else:
        result[_along(indices, mover.op.get("axis", 0))] = updates
    return result


@moves("Expand")
def _expand(mover: Mover, x: Array, target: Array) -> Array:
    mover.spend(shape := np.broadcast_shapes(x.shape, tuple(integers(target))))
    return np.broadcast_to(x, shape)


@moves("Tile")
def _tile(mover: Mover, x: Array, repeats: Array) -> Array:
    mover.spend([size * count for size, count in zip(x.shape, integers(repeats), strict=True)])
    return np.tile(x, integers(repeats))


@moves("Where", data=(1, 2))
def _where(mover: Mover, condition: Array, chosen: Array, other: Array) -> Array:
    mover.spend(np.broadcast_shapes(condition.shape, chosen.shape, other.shape))
    return np.where(condition, chosen, other)


@moves("ReverseSequence")
def _reverse_sequence(mover: Mover, x: Array, lengths: Array) -> Array:
    axes = mover.op.get("batch_axis", 1), mover.op.get("time_axis", 0)
    mover.spend(x.shape)
    result = x.copy()
    for row, length in zip(np.moveaxis(result, axes, (0, 1)), integers(lengths), strict=True):
        row[:length] = row[:length][::-1].copy()
    return result


@moves("Pad", data=(0, 2))
def _pad(mover: Mover, x: Array, pads: Any = None, value: Any = None, axes: Any = None) -> Array:
    pads = mover.setting("pads", pads)
    mode = mover.op.get("mode", "constant")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise ValueError(f"unknown mode {mode!r}")
    widths = [(0, 0)] * x.ndim
    half = len(pads) // 2
    padded = range(x.ndim) if axes is None else integers(axes)
    for axis, before, after in zip(padded, pads[:half], pads[half:], strict=True):
        widths[axis] = before, after
    kept = [slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, widths, strict=True)]
    for axis, width in enumerate(widths):
        if min(width) < 0:
            mover.note_cut(x, axis, kept[axis], width)
    x = x[tuple(kept)]
    widths = [(max(before, 0), max(after, 0)) for before, after in widths]
    mover.spend([size + sum(width) for size, width in zip(x.shape, widths, strict=True)])
    if value is None or not value.size:
        value = np.array(mover.op.get("value", 0))
        value = tags_of(value) if mover.tagged else value
    options = {"constant_values": value.item()} if mode == "constant" else {}
    result: Array = np.pad(x, widths, mode, **options)
    return result
