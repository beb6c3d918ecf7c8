"""Compares a translation with its module: on fresh data, at other sizes, over several calls."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from ...model import Model
from ..check import TOLERANCE, checked
from ..tracing.errors import Refusal
from ..tracing.outputs import Output
from ..tracing.tags import rows_of, steps_of
from .interpreter import guarded
from .readings import LENGTHS, Reading
from .tensors import tensors_in, to_array, torch
from .translation import DoesNotRun, Translation

_BATCH, _STEPS, _FRAMES = 2, 12, 24
_SHORT = (3, 2, 1)
_LONGEST = 4096
_PADDED_SHIFT = "What it computes depends on the length; pad a shift in time with zeros"


class _Call(NamedTuple):
    """A call of the module. Arrays are `[batch, time, size]`, and a summary has one step."""

    inputs: list[Any]
    outputs: list[Any]
    lengths: Any


def check(found: Translation) -> Model:
    """The model with its test vector. Raises Refusal if it does not reproduce the module."""
    model = Model.from_graph(found.graph)
    calls = _calls(found)
    short_calls = _short_calls(found, model, calls[0])
    state = None
    for number, call in enumerate(calls + short_calls):
        x = _arguments(model, model.inputs, call.inputs)
        y, final = model.run(x, state, lengths=call.lengths)
        state = final if found.carries_state else None
        ys = y if isinstance(y, tuple) else (y,)
        for index, (info, ours, theirs) in enumerate(
            zip(model.outputs, ys, call.outputs, strict=True)
        ):
            if info.kind == "summary":
                ours = ours[:, None]
            elif not model.batch_first:
                ours = ours.swapaxes(0, 1)
            if info.kind != "summary" and call.lengths is not None and ours.shape == theirs.shape:
                theirs = theirs * (np.arange(theirs.shape[1]) < call.lengths[:, None])[..., None]
            if problem := _difference(ours, theirs):
                raise Refusal(
                    f"the imported model does not reproduce {found.source.name}: output {index} "
                    f"{problem} in call {number + 1}, of {call.inputs[0].shape[1]} steps. "
                    + (_likely_cause(number, call) if number < len(calls) else _PADDED_SHIFT)
                )
    stored = calls[:_FRAMES] if found.trace.per_frame else calls[:1]
    inputs, outputs = (
        [np.concatenate(parts, axis=1) for parts in zip(*side, strict=True)]
        for side in ([call.inputs for call in stored], [call.outputs for call in stored])
    )
    x, y = _arguments(model, model.inputs, inputs), _arguments(model, model.outputs, outputs)
    return checked(model, x, y, found.source.name)


def _likely_cause(number: int, call: _Call) -> str:
    if call.lengths is not None:
        return "It reads the padding: take h_n rather than y[:, -1], and pack every layer's input"
    if number:
        return (
            "Either what it computes depends on the length, or only a part of its memory lasts "
            "from call to call; pass all of its state in and out of forward, or none"
        )
    return "What it computes must not depend on the length or the batch size, or leave PyTorch"


def _difference(ours: Any, theirs: Any) -> str | None:
    if ours.shape != theirs.shape:
        return f"has {theirs[0].size} values per sequence instead of {ours[0].size}"
    scale = np.abs(theirs).max(where=np.isfinite(theirs), initial=1)
    if np.allclose(ours, theirs, 0, TOLERANCE * scale, equal_nan=True):
        return None
    return f"is off by {np.abs(ours - theirs).max():.2g}"


def _arguments(model: Model, nodes: Any, arrays: list[Any]) -> Any:
    """Arrays of a call, shaped as `model.run` takes or gives them."""

    def shaped(kind: str, array: Any) -> Any:
        if kind == "summary":
            return array[:, 0]
        array = array[..., 0] if kind == "ids" else array
        return array if model.batch_first else array.swapaxes(0, 1)

    parts = tuple(shaped(node.kind, array) for node, array in zip(nodes, arrays, strict=True))
    return parts if len(parts) > 1 else parts[0]


def _calls(found: Translation) -> list[_Call]:
    """Calls at sizes other than the traced ones, as far as the module takes them."""
    reading = found.reading
    traced = [reading.steps] * (_FRAMES if found.trace.per_frame else 3)
    plans = [traced]
    if (time := reading.lead.time) is not None:
        own = found.example.tensors[0].shape[time]
        lengths = [_STEPS, *(min(n, _LONGEST) for n in (own, found.reach + 3) if n > _STEPS), 5]
        start = traced if found.trace.per_frame else []
        plans = [start + lengths, [*start, reading.steps, 5, 4], traced]
    batches = [_BATCH, reading.batch] if reading.batch > 1 else [1]
    failure = None
    for plan in plans:
        for batch in batches:
            try:
                # A logarithm, say, is not finite on the first kind.
                for kind in ("normal", "positive", "example"):
                    calls = _run(found, reading._replace(batch=batch), plan, kind)
                    if all(np.isfinite(y).all() for call in calls for y in call.outputs):
                        break
                return calls
            except DoesNotRun as error:
                failure = error
    raise Refusal(f"{found.source.name} fails when it is called several times: {failure}")


def _short_calls(found: Translation, model: Model, usual: _Call) -> list[_Call]:
    """After a shift or a splice in time, a short sequence may end in padding."""
    calls: list[_Call] = []
    if found.carries_state or all(output.kind != "summary" for output in model.outputs):
        return calls
    reading = found.reading._replace(batch=len(usual.inputs[0]))
    for steps in _SHORT:
        with contextlib.suppress(DoesNotRun):
            calls += _run(found, reading, [steps], "positive")

    def sizes(call: _Call) -> list[tuple[int, int]]:
        return [y.shape[::2] for y in call.outputs]

    # A stray squeeze() can make a module take a single step for something else.
    return [call for call in calls if sizes(call) == sizes(usual)]


def _run(found: Translation, reading: Reading, plan: list[int], kind: str) -> list[_Call]:
    random = np.random.default_rng(1)
    module = found.source.fresh()
    carried: dict[int, Any] = {}
    calls = []
    for number, steps in enumerate(plan):
        sized = reading._replace(steps=steps)
        tensors = sized.sample(found.example, random, kind)
        for index, count in found.vocabularies.items():
            ids = random.integers(count, size=tensors[index].shape)
            tensors[index] = torch.from_numpy(ids).to(tensors[index].dtype)
        for index in found.state_inputs:
            tensors[index] = carried.get(index, torch.zeros_like(tensors[index])).clone()
        lengths = None
        if LENGTHS in reading.axes and number:  # The stored vector has no padding.
            lengths = np.maximum(steps - 2 * np.arange(reading.batch), 1)
            for index in (i for i, axes in enumerate(reading.axes) if axes == LENGTHS):
                tensors[index].copy_(torch.from_numpy(lengths))
        inputs = [_frames(to_array(tensors[i]), reading.axes[i]) for i in found.data_inputs]
        with DoesNotRun.catching(), guarded():
            results = tensors_in(found.example.call(module, tensors))
        carried = {i: results[j] for i, j in found.state_inputs.items() if j is not None}
        outputs = [
            _arranged(to_array(results[index]), output, found.reading, sized)
            for index, output in found.results.items()
        ]
        calls.append(_Call(inputs, outputs, lengths))
    return calls


def _frames(array: Any, axes: tuple[int | None, int | None]) -> Any:
    """An input as `[batch, time, size]`."""
    places = [array.ndim + missing if axis is None else axis for missing, axis in enumerate(axes)]
    array = np.moveaxis(array[..., None, None], places, (0, 1))
    return array.reshape(*array.shape[:2], -1)


def _arranged(array: Any, output: Output, traced: Reading, sized: Reading) -> Any:
    """An output as `[batch, time, size]`, given where rows and steps lay when it was traced."""
    rows, steps = rows_of(output.frames), steps_of(output.frames)
    if traced.steps == 1 < sized.steps:  # The trace could not show it; it should be as the input.
        fits = all(axis is None or axis < array.ndim for axis in sized.lead)
        return _frames(array, sized.lead) if fits else array.reshape(1, 1, -1)
    has_time = np.unique(steps).size == traced.steps > 1
    sizes = [(traced.batch, sized.batch), (traced.steps, sized.steps) if has_time else (1, 1)]
    strides = [int(np.argmax(rows == 1)) or 1, int(np.argmax(steps == 1)) if has_time else 1]
    # Flat, it is [features, outer, features, inner, features], with rows and steps in either place.
    inner, outer = sorted((0, 1), key=lambda axis: (strides[axis], sizes[axis][0]))
    between = strides[outer] // (strides[inner] * sizes[inner][0]) or 1
    shape = sizes[outer][1], between, sizes[inner][1], strides[inner]
    if array.size % np.prod(shape):
        return array.reshape(1, 1, -1)
    return _frames(array.reshape(-1, *shape), (1, 3) if outer == 0 else (3, 1))
