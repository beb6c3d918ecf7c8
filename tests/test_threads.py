"""`threads=` changes no bit, and Python's own threads are safe."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import recurra as rc
from children import needs_linux
from networks import (
    CELL_FORMS,
    PRECISIONS,
    assert_identical,
    both_ways,
    cell,
    dense,
    matrix,
    noise,
    stack,
)

every_precision = pytest.mark.parametrize("precision", PRECISIONS)


def count_workers(call):
    """The result of `call`, and how many threads it started: each caller gets a team of its own."""

    def measure():
        before = set(os.listdir("/proc/self/task"))
        return call(), set(os.listdir("/proc/self/task")) - before, threading.get_native_id()

    with ThreadPoolExecutor(1) as fresh:
        result, workers, caller = fresh.submit(measure).result()
    # A listing can skip a thread while another one exits, which would spoil the next count.
    for _ in range(1000):
        if not any(os.path.exists(f"/proc/self/task/{task}") for task in (caller, *workers)):
            break
        time.sleep(0.001)
    return result, len(workers)


def assert_threads_change_nothing(model, x, **arguments):
    cores = len(os.sched_getaffinity(0))
    if cores < 2:
        pytest.skip("needs two cores")
    expected = model.run(x, **arguments)
    for threads in (2, 1000):
        result, workers = count_workers(lambda n=threads: model.run(x, threads=n, **arguments))
        assert 1 <= workers < min(threads, cores)
        assert_identical(result, expected)
    return expected


@needs_linux
@every_precision
@pytest.mark.parametrize("masked", [False, True])
def test_rows_are_shared_out(rng, precision, masked):
    x = rc.input(3)
    h = stack(rng, 3, 60, 5)(x)
    model = rc.Model(x, [h, rc.Last()(h)]).with_precision(precision)
    mask = rng.random((53, 9)) < rng.random((53, 1)) if masked else None
    assert_threads_change_nothing(model, noise(rng, 53, 9, 3), mask=mask)


@needs_linux
@every_precision
@pytest.mark.parametrize("kind", ["gru-textbook", "lstm"])
def test_directions_run_side_by_side(rng, precision, kind):
    model = rc.sequential(both_ways(rng, kind, 50, 70), both_ways(rng, kind, 140, 70))
    assert_threads_change_nothing(model.with_precision(precision), noise(rng, 210, 50))


@needs_linux
@every_precision
@pytest.mark.parametrize("kind", CELL_FORMS)
def test_units_are_shared_out(rng, precision, kind):
    hidden = 403 if "lstm" in kind else 701 if kind == "rnn" else 499
    model = rc.sequential(cell(rng, kind, 33, hidden, h0=True)).with_precision(precision)
    x, lengths = noise(rng, 3, 7, 33), [4, 7, 2]
    y, _ = assert_threads_change_nothing(model, x, lengths=lengths)
    stream = model.stream(threads=2)
    assert_identical(np.vstack([stream.step(x[1, 0]), stream.process(x[1, 1:])]), y[1])


@needs_linux
@every_precision
@pytest.mark.parametrize(("kind", "hidden"), [("lstm", 771), ("gru", 901), ("rnn", 1539)])
def test_one_row_of_a_cell_that_outgrows_the_caches_is_shared_out(rng, precision, kind, hidden):
    model = rc.sequential(cell(rng, kind, 3, hidden, h0=True)).with_precision(precision)
    assert_threads_change_nothing(model, noise(rng, 5, 3))


@needs_linux
@every_precision
@pytest.mark.parametrize("rows", [1, 3])
def test_chunks_of_a_sequence_are_relayed(rng, precision, rows):
    """With every kind of step that carries state from one chunk to the next."""
    x = rc.input(5)
    h = cell(rng, "lstm", 5, 70, h0=True)(x)
    before = rc.delay(70)
    before.feed(h)
    h = cell(rng, "gru", 70, 70)(dense(rng, 70, 70, "tanh")(h + before))
    looped = rc.delay(70)
    looped.feed(y := dense(rng, 70, 70, "tanh")(h + looped))
    # The wide layer makes the weights too large to share out so few rows.
    y = dense(rng, 2000, 4)(dense(rng, 70, 2000, "relu")(dense(rng, 70, 70)(y)))
    model = rc.Model(x, [y, rc.Last()(h), rc.First()(h)]).with_precision(precision)
    frames = noise(rng, rows, 1001, 5)
    _, state = assert_threads_change_nothing(model, frames)
    assert_threads_change_nothing(model, frames, state=state)

    model = rc.Model(x, y).with_precision(precision)
    stream = model.stream(rows, threads=2)
    blocks = [stream.process(block) for block in np.split(frames, [300, 300, 301], axis=1)]
    assert_identical((np.hstack(blocks), stream.state), model.run(frames))


@needs_linux
@every_precision
def test_large_products_are_shared_out(rng, precision):
    convolution = rc.Conv1d(matrix(rng, 301, 201, 3), noise(rng, 301), "relu")
    model = rc.sequential(dense(rng, 500, 1005, "gelu"), convolution).with_precision(precision)
    assert_threads_change_nothing(model, noise(rng, 11, 500))


@pytest.mark.parametrize("window", [None, 3])
def test_a_threaded_pool(rng, window):
    model, x, mask = stack(rng, 3, 60), noise(rng, 100, 5, 3), rng.random((100, 5)) < 0.7
    alone, team = (model.stream(100, window=window, threads=n) for n in (1, 2))
    assert_identical(team.process(x, mask=mask), alone.process(x, mask=mask))
    assert_identical(team.state, alone.state)


@needs_linux
def test_no_threads_start_unless_they_are_asked_for_and_pay(rng):
    small, large, x = stack(rng), stack(rng, 3, 200), noise(rng, 20, 20, 3)
    assert count_workers(lambda: large.run(x))[1] == 0
    assert count_workers(lambda: large.stream(20).process(x))[1] == 0
    assert count_workers(lambda: small.run(x[:2], threads=2))[1] == 0
    assert count_workers(lambda: small.stream(threads=2).step(x[0, 0]))[1] == 0


def test_python_threads_share_a_model(rng):
    model, x = stack(rng, 3, 64), noise(rng, 8, 300, 3)

    def serve(row):
        stream = model.stream(threads=2)
        streamed = np.concatenate([stream.process(block) for block in np.split(row, 10)])
        return streamed, model.run(row)[0]

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(serve, x))
    assert_identical(results, [(row, row) for row in model.run(x)[0]])


def is_in_use(call):
    try:
        call()
    except RuntimeError as error:
        return "in use by another thread" in str(error)
    return False


def test_a_busy_stream_refuses_a_second_thread_and_holds_up_no_other(rng):
    model, block = stack(rng, 3, 64), noise(rng, 20_000, 3)
    busy, other = model.stream(), model.stream()
    calls, done = [], threading.Event()

    def work():
        while not done.is_set():
            calls.append(None)
            busy.process(block)

    def all_within_one_call():
        """These steps are masked and these lists empty, so none that gets through does harm."""
        number = len(calls)
        attempts = [
            busy.get_state,
            lambda: other.process(block[:100]) is None or busy.reset([]),
            lambda: busy.step(block[0], mask=False),
            lambda: busy.set_state(np.zeros((0, busy.state_size)), []),
        ]
        return all(map(is_in_use, attempts)) and len(calls) == number

    with ThreadPoolExecutor(1) as executor:
        worker, deadline = executor.submit(work), time.monotonic() + 30
        try:
            while not all_within_one_call():
                assert time.monotonic() < deadline, "never got to run during the other's call"
        finally:
            done.set()
        worker.result()
    assert_identical(busy.state, model.run(np.tile(block, (len(calls), 1)))[1])
