"""run, process and step give the same bits; state, windows and pools."""

import copy
import gc
import pickle

import numpy as np
import pytest
import recurra as rc
from networks import (
    CELL_FORMS,
    PRECISIONS,
    assert_identical,
    both_ways,
    cell,
    dense,
    noise,
    stack,
)


def assert_every_way_agrees(model, x):
    """`x` is a batch of more than 200 steps, which is more than one chunk."""
    y, state = model.run(x)
    for rows in (0, slice(None), slice(1, 3)):
        part = x[rows]
        assert_identical(model.run(part), (y[rows], state[rows]))
        stream = model.stream(None if rows == 0 else len(part))
        blocks = np.split(part, [0, 1, 3, 10, 10, 205], axis=-2)
        assert_identical(np.concatenate([stream.process(block) for block in blocks], -2), y[rows])
        assert_identical(stream.state, state[rows])
        stream.reset()
        steps = [stream.step(part[..., t, :]) for t in range(20)]
        assert_identical(np.stack(steps, -2), y[rows][..., :20, :])
        rest = model.run(part[..., 20:, :], stream.state)
        assert_identical(rest, (y[rows][..., 20:, :], state[rows]))


@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize(("size", "hidden"), [(1, 4), (3, 13), (20, 16), (40, 30), (2, 61)])
def test_small_cells_give_the_same_bits_every_way(rng, kind, size, hidden):
    model = rc.sequential(cell(rng, kind, size, hidden, h0=True), lambda h: h[0] + h)
    assert_every_way_agrees(model, noise(rng, 7, 210, size))


@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_precision_gives_the_same_bits_every_way(rng, kind, precision):
    model = rc.sequential(cell(rng, kind, 75, 115), lambda h: dense(rng, h.size, 110, "tanh")(h))
    model = model.with_precision(precision)
    assert precision == "float32" or precision in model.narrowed.values()
    assert_every_way_agrees(model, noise(rng, 5, 210, 75))


def test_state_can_be_saved_restored_and_reset(rng):
    model, x = stack(rng), noise(rng, 10, 3)
    y, _ = model.run(x)
    stream = model.stream()
    initial = stream.state
    assert initial.all(), "every part of this model has a stored state"
    stream.process(x[:4])
    saved = stream.state
    stream.process(x)
    stream.state = saved
    assert_identical(stream.process(x[4:]), y[4:])
    stream.reset()
    assert_identical(stream.state, initial)
    stream.step(x[0])
    stream.state = None
    assert_identical(stream.process(x), y)


def test_state_is_a_read_only_copy(rng):
    stream = stack(rng).stream()
    with pytest.raises(ValueError, match="read-only"):
        stream.state[0] = 1
    given = np.ones(stream.state_size, np.float32)
    stream.state = given
    given[:] = 2
    assert (stream.state == 1).all()


def test_results_are_never_overwritten(rng):
    model, x = stack(rng), noise(rng, 6, 3)
    stream = model.stream()
    kept = [stream.step(frame) for frame in x]
    assert_identical(np.stack(kept), model.run(x)[0])


def test_a_stream_outlives_its_model(rng):
    model, x = stack(rng, 3, 100), noise(rng, 6, 3)
    expected, stream = model.run(x)[0], model.stream()
    del model, stream.model
    gc.collect()
    stack(rng, 3, 100)  # Would take over the memory, had it been freed.
    assert_identical(stream.process(x), expected)


def many_to_one(rng):
    x = rc.input(3)
    h = cell(rng, "lstm", 3, 6, c0=True)(x)
    return rc.Model(x, dense(rng, 12, 2)(rc.concat(rc.Last()(h), rc.First()(h))))


def bidirectional(rng):
    return rc.sequential(both_ways(rng, "gru", 3, 5), cell(rng, "rnn", 10, 2))


def last_of_run(model, x):
    y, _ = model.run(x)
    return y if model.outputs[0].kind == "summary" else y[..., -1, :]


@pytest.mark.parametrize("build", [stack, many_to_one, bidirectional])
@pytest.mark.parametrize("window", [1, 4, 30])
@pytest.mark.parametrize("batch", [None, 9])
def test_a_window_gives_what_run_gives_on_the_last_frames(rng, build, window, batch):
    model, x = build(rng), noise(rng, *([batch] if batch else []), 12, 3)
    windows = [x[..., max(0, end - window) : end, :] for end in range(1, 13)]
    expected = np.stack([last_of_run(model, frames) for frames in windows], -2)
    stream = model.stream(batch, window=window)
    assert_identical(np.stack([stream.step(x[..., t, :]) for t in range(12)], -2), expected)
    stream.reset()
    assert_identical(stream.process(x), expected)


def test_a_window_longer_than_a_chunk(rng):
    model, x = stack(rng), noise(rng, 260, 3)
    assert_identical(model.stream(window=250).process(x)[-1], last_of_run(model, x[10:]))


def test_a_window_of_ids_with_two_outputs(rng):
    ids, data = rc.input(ids=True), rng.integers(9, size=8)
    h = cell(rng, "gru", 4, 5)(rc.Embedding(noise(rng, 9, 4))(ids))
    model = rc.Model(ids, [rc.First()(h), h])
    stream = model.stream(window=3)
    stream.process(data[:-1])
    (first, steps), _ = model.run(data[-3:])
    assert_identical(stream.step(data[-1]), (first, steps[-1]))


def test_window_all_carries_the_state_on(rng):
    model, x = many_to_one(rng), noise(rng, 2, 9, 3)
    expected = np.stack([model.run(x[:, :end])[0] for end in range(1, 10)], 1)
    assert_identical(model.stream(2, window="all").process(x), expected)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (many_to_one, {}, "many-to-one model needs a window"),
        (bidirectional, {}, "reverse cell.*window=N"),
        (bidirectional, {"window": "all"}, "reverse cell.*window=N"),
        (stack, {"window": 0}, "window must be at least 1"),
        (stack, {"window": "some"}, '"all"'),
        (stack, {"window": 2**24 + 1}, "limited to 16777216"),
        (stack, {"batch": 2**24 + 1}, "limited to 16777216"),
        (stack, {"batch": -1}, "batch must be at least 0, got -1"),
        (stack, {"threads": 0}, "threads must be at least 1"),
    ],
)
def test_impossible_streams_are_refused(rng, build, options, message):
    with pytest.raises(ValueError, match=message):
        build(rng).stream(**options)


STREAMS = [(stack, None), (many_to_one, "all"), (many_to_one, 4), (bidirectional, 4)]


@pytest.mark.parametrize(("build", "window"), STREAMS)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_pickled_or_copied_stream_carries_on_alone(rng, build, window, clone):
    stream, x = build(rng).stream(2, window=window), noise(rng, 2, 9, 3)
    stream.process(x[:, :3])
    twin = clone(stream)
    assert_identical(twin.process(x[:, 3:]), stream.process(x[:, 3:]))


@pytest.mark.parametrize(("build", "window"), STREAMS)
def test_each_row_of_a_pool_is_a_stream_of_its_own(rng, build, window):
    model, count = build(rng), 30
    pool = model.stream(count, window=window)
    clients = [model.stream(window=window) for _ in range(count)]
    for share in (0.5, 0, 1, 0.1, 0.9, 0.5, 1, 0.5):
        ready, frames = rng.random(count) < share, noise(rng, count, 3)
        frames[~ready] = np.nan
        expected = np.zeros((count, model.output_size), np.float32)
        for row in np.flatnonzero(ready):
            expected[row] = clients[row].step(frames[row])
        assert_identical(pool.step(frames, mask=ready), expected)
        leaving, source, target = rng.permutation(count)[:3]
        pool.reset(leaving)
        clients[leaving].reset()
        pool.set_state(pool.get_state(source), target)
        clients[target].state = clients[source].state
        assert_identical(pool.state, np.stack([client.state for client in clients]))


@pytest.mark.parametrize(
    "rows", [2, -1, [3, 0], [], slice(1, 3), np.array([True, False, False, True]), np.int8([1])]
)
def test_rows_are_chosen_as_in_numpy(rng, rows):
    pool = stack(rng).stream(4)
    initial, expected = pool.state, noise(rng, 4, pool.state_size)
    pool.state = expected
    assert_identical(pool.get_state(rows), expected[rows])
    expected[rows] += 1
    pool.set_state(expected[rows], rows)
    assert_identical(pool.state, expected)
    expected[rows] = initial[rows]
    pool.reset(rows)
    assert_identical(pool.state, expected)


def test_one_state_starts_many_rows(rng):
    pool = stack(rng).stream(3)
    initial, warm = pool.get_state(1), noise(rng, pool.state_size)
    pool.set_state(warm, [0, 2])
    assert_identical(pool.state, np.stack([warm, initial, warm]))


def test_a_bad_row_or_state_changes_nothing(rng):
    pool = stack(rng).stream(3)
    pool.step(noise(rng, 3, 3))
    before = pool.state
    with pytest.raises(ValueError, match="row 3 is outside this stream's batch of 3"):
        pool.reset([0, 3])
    with pytest.raises(ValueError, match=r"expected shape \(2, 20\), got \(3, 20\)"):
        pool.set_state(before * 0, [0, 1])
    assert_identical(pool.state, before)


@pytest.mark.parametrize("rows", [None, [0, 1]])
@pytest.mark.parametrize("count", [-1, 1.5, 5, np.nan])
def test_a_window_refuses_an_impossible_state_whole(rng, rows, count):
    pool = stack(rng).stream(2, window=4)
    pool.step(noise(rng, 2, 3))
    before = pool.state
    bad = np.zeros_like(before)
    bad[1, 0] = count
    with pytest.raises(ValueError, match="not a state of this stream's window"):
        pool.set_state(bad, rows)
    assert_identical(pool.state, before)


@pytest.mark.parametrize("last", ["lstm", "gru-textbook", "dense"])
@pytest.mark.parametrize("steps", [1, 4])
def test_a_batch_of_whole_vectors_writes_only_its_output(rng, last, steps):
    """The last layer writes such an output directly, here over the input and off alignment."""
    layer = dense(rng, 48, 48, "tanh") if last == "dense" else cell(rng, last, 48, 48)
    model, x = rc.sequential(cell(rng, "gru", 48, 48), layer), noise(rng, 45, steps, 48)
    expected = np.stack([model.run(row)[0] for row in x])
    assert_identical(model.run(x)[0], expected)
    memory = np.concatenate([np.full(17, 7, np.float32), x.ravel(), np.full(17, 7, np.float32)])
    both = memory[17:-17].reshape(x.shape)
    model.stream(45).process(both, out=both)
    assert_identical(both, expected)
    assert (np.delete(memory, np.s_[17:-17]) == 7).all()
