"""Turns arithmetic on tagged tensors into nodes of the Program, frame by frame."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .errors import Budget, MixesRows, Refusal, WrongAxes
from .program import BACKWARD, FORWARD, Operation, Program, Step
from .rolling import Roller
from .tags import BEFORE, SUMMARY, Array, Axes, features_of, frames_of, pack, rows_of, steps_of

AT_START = -1  # In a binding: the state of a reverse cell, which is final at the first step.

APART = "make two models of the encoder and the decoder, and pass the state between them"
OVER_TIME = (
    "it combines distant steps, as pooling, attention or flattening over time do; "
    "end the model before this point, and do the rest on its output"
)


class Trace:
    """One pass over a graph, with `steps` steps in each row of which `lengths` are valid."""

    def __init__(
        self, budget: Budget, steps: int, lengths: Array, *, declared_steps: int | None
    ) -> None:
        self.budget = budget
        self.program = Program(budget)
        self.steps = steps
        self.lengths = lengths
        self.declared_steps = declared_steps  # What constants of the source may assume.
        self.takes_lengths = False
        self.has_batch_axis = True
        self.write_out_cells = False
        self.reach = 0  # How many steps the shifts and cuts in time add up to.
        self.picks_by_length = False  # Whether a picked step may be padding at another length.
        self.progress = 0  # Operators that have run.
        self.lookahead: str | None = None  # The last convolution whose steps were not the input's.
        # For a feature of a state input: the feature that it continues, and how many steps before
        # the last one that feature must be taken for the next call.
        self.bindings: dict[int, tuple[int, int]] = {}
        self.starts: dict[Step, Array] = {}  # The values of inputs that stand for a first state.
        # The features of each state that a written-out cell starts from, and of its next value.
        self.carried: list[tuple[Array, Array]] = []
        self._rollers = {
            way: Roller(self.program, steps, way, self.bind) for way in (FORWARD, BACKWARD)
        }

    @property
    def per_frame(self) -> bool:
        """Whether one call of the graph is one step."""
        return self.steps == 1

    def input(self, name: str, shape: tuple[int, ...], axes: Axes) -> tuple[Step, Array]:
        """A new input's node, and the tags of its tensor."""
        frame = [1 if axis in axes else size for axis, size in enumerate(shape)]
        node = self.program.new(Operation("input", math.prod(frame), name=name))
        grid = np.indices(shape, sparse=True)
        rows = 0 if axes.batch is None else grid[axes.batch]
        steps = (0 if self.per_frame else BEFORE) if axes.time is None else grid[axes.time]
        return node, pack(node.features.reshape(frame), rows, steps)

    def bind(self, state: Array, features: Array, back: int = 0) -> None:
        if any(node.op != "input" for node, _ in self.program.parts(state)) or (state < 0).any():
            raise Refusal(
                "its initial state is computed; it must be a constant or come straight from an "
                f"input. If a layer computes it, {APART}"
            )
        for held, feature in zip(state.tolist(), features.tolist(), strict=True):
            if self.bindings.setdefault(held, (feature, back)) != (feature, back):
                raise Refusal(
                    "its initial state is also another layer's; give each layer its own",
                    "If it is fixed, give it in constants=",
                )

    def apply(
        self, operands: Sequence[Array], make: Callable[..., Array], *, may_lag: bool = False
    ) -> Array:
        """Applies an operation to groups of tags `[groups, width]`, giving `[groups, size]`.

        `make` gets the features of the groups of one frame, and returns those of the result.
        With `may_lag`, a group can also read the step before.
        """
        tags = np.concatenate(operands, axis=1)
        if not tags.size:
            raise Refusal("it works on an empty tensor")
        self.budget.spend(tags.shape, tagged=True)
        tags = self._roll_finished_loops(self._align(tags, may_lag))
        own_frames, live = frames_of(tags), tags >= 0
        frames = own_frames.max(1)
        lagged = live & (own_frames != frames[:, None])
        direction = self._direction(tags) if lagged.any() else FORWARD
        if direction == BACKWARD:
            frames = np.where(live, own_frames, frames[:, None]).min(1)
            lagged = live & (own_frames != frames[:, None])
        table = features_of(tags) << 1 | lagged
        edges = np.cumsum([operand.shape[1] for operand in operands])[:-1]
        order = np.argsort(frames, kind="stable")
        results: dict[bytes, Array] = {}
        pieces = []
        last: Array | None = None
        for members in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
            frame = table[members]
            if (key := frame.tobytes()) not in results:
                if last is not None and last.shape == frame.shape:
                    _check_same_constants(last, frame)
                last = frame if frames[members[0]] else None
                results[key] = make(*np.split(self._read_previous(frame, direction), edges, axis=1))
            pieces.append(results[key])
        for roller, end in zip(self._rollers.values(), (-1, 0), strict=True):
            if steps_of(frames[order[end]]) == roller.last_step:
                roller.note_last_step(pieces[end].ravel())
        features = np.empty((len(tags), pieces[0].shape[1]), np.int64)
        features[order] = np.concatenate(pieces)
        return pack(features, rows_of(frames)[:, None], steps_of(frames)[:, None])

    def _align(self, tags: Array, may_lag: bool) -> Array:
        """Checks that each group lies in one row, and makes summaries of first and last steps."""
        live, rows, steps = tags >= 0, rows_of(tags), steps_of(tags)
        if (live & (rows != rows.max(1, keepdims=True))).any():
            raise MixesRows("it mixes the sequences of a batch; each must be computed on its own")
        spread = steps.max(1) - steps.min(1, where=live, initial=SUMMARY)
        distant = spread > (1 if may_lag and not self.takes_lengths else 0)
        if distant.any():
            tags[distant] = self.summarize(tags[distant])
        return tags

    def _direction(self, tags: Array) -> int:
        """The direction of the loop in which two neighbouring steps meet."""
        starts_at_end = steps_of(tags[tags >= 0]).min() == self.steps - 2
        return self.program.unrolled(features_of(tags)) or (BACKWARD if starts_at_end else FORWARD)

    def _read_previous(self, frame: Array, direction: int) -> Array:
        """The features of a frame whose bit 0 marks what is read from the iteration before."""
        features, lagged = frame >> 1, (frame & 1).astype(bool)
        if lagged.any():
            source, places = np.unique(features[lagged], return_inverse=True)
            previous = Operation("previous", source.size, {}, {"direction": direction})
            features[lagged] = self.program.add(previous, source)[places]
        return features

    def _roll_finished_loops(self, tags: Array) -> Array:
        """Rolls up the unrolled loops whose every step is in `tags`."""
        if not self.program.unrolled(features_of(tags)) or (tags < 0).any():
            return tags
        frames = frames_of(tags).ravel()
        found, counts = np.unique(frames, return_counts=True)
        every = pack(np.zeros(1, int), np.arange(len(self.lengths)), np.arange(self.steps)[:, None])
        if not np.array_equal(found, every.ravel()) or (counts != counts[0]).any():
            return tags
        places = np.argsort(frames, kind="stable").reshape(*every.shape, -1)
        table = features_of(tags).ravel()[places]
        if (table != table[:, :1]).any():
            return tags
        features = np.empty_like(frames)
        features[places] = self.each_step(table[:, 0])
        return pack(features, rows_of(frames), steps_of(frames)).reshape(tags.shape)

    def roll_final_states(self, features: Array, steps: Array) -> Array:
        """`features`, with what is the last iteration of an unrolled loop rolled up."""
        features = features.copy()
        for direction, roller in self._rollers.items() if self.program.unrolled(features) else ():
            final = self.program.from_loop(features, direction) & (steps == roller.last_step)
            if final.any():
                features[final] = roller.roll({roller.last_step: features[final]})
        return features

    def summarize(self, tags: Array) -> Array:
        """The tags of Last and First, for tags of a row's last and first steps."""
        features, rows, steps = features_of(tags), rows_of(tags), steps_of(tags)
        if (steps == BEFORE).any():
            raise WrongAxes(
                "it reads an input that has no time axis and is not a state; "
                "give that input a value for every step",
                "If it is fixed, give it in constants=",
            )
        last = steps == self.lengths[rows] - 1
        first = (steps == 0) & ~last
        if ((tags >= 0) & ~last & ~first & (steps != SUMMARY)).any():
            raise Refusal(OVER_TIME)
        features = self.roll_final_states(features, steps)
        if self.program.unrolled(features):
            raise Refusal(OVER_TIME)
        if first.any() and self.declared_steps == 1:
            raise Refusal(
                "it takes step 0 of a sequence of one; use an example of at least 3 steps"
            )
        for op, where in (("last", last), ("first", first)):

            def at_end(node: Step, indices: Array, op: str = op) -> Array:
                return self.program.add(Operation(op, node.size), node.features)[indices]

            features[where] = self.program.substitute(features[where], at_end)
        return pack(features, rows, SUMMARY)

    def each_step(self, table: Array) -> Array:
        """One vector that gives `table[t]` at every step t."""
        result = np.array(table[-1])
        if (table == result).all() and not self.program.unrolled(result):
            return result
        backward = self.program.from_loop(table[0], BACKWARD)
        for direction, columns in ((FORWARD, ~backward), (BACKWARD, backward)):
            if columns.any():
                result[columns] = self._rollers[direction].roll(dict(enumerate(table[:, columns])))
        return result

    def misaligned(self) -> Refusal:
        """The error for a sequence that does not have each step of the input once, in order."""
        if self.lookahead:
            return Refusal(
                f"{self.lookahead} is a convolution over time that is not causal, or drops steps; "
                "pad it on the left only, by dilation * (kernel - 1)"
            )
        return Refusal(
            "the sequence is reversed in time, resampled, cut or repeated; every step of the input "
            "must give one step, in order. Do that outside the model"
        )


def _check_same_constants(one: Array, other: Array) -> None:
    if ((one < 0) & (other < 0) & (one != other)).any():
        raise Refusal(
            "a constant differs from step to step or row to row, as a positional encoding does; "
            "make it an input"
        )
