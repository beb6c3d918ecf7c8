"""Living in someone else's process: forks, other libraries, signals and memory."""

import os

import pytest
from children import needs_linux, run_script

pytestmark = needs_linux

THREADED = """
model, x = stack(rng, 3, 64), noise(rng, 32, 50, 3)
expected = model.run(x)


def run_threaded():
    assert_identical(model.run(x, threads=2), expected)


def in_a_fork(call):
    import signal

    if (child := os.fork()) == 0:
        signal.alarm(60)  # A child that hangs dies of this.
        call()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""

MEMORY = """
import resource


def megabytes():
    pages = int(open("/proc/self/statm").read().split()[1])
    return pages * resource.getpagesize() / 2**20
"""


def test_a_child_forked_after_threads_ran_can_use_threads():
    run_script(
        THREADED
        + """
stream = model.stream(32, threads=2)
for _ in range(2):
    run_threaded()
    in_a_fork(run_threaded)
    in_a_fork(lambda: (run_threaded(), in_a_fork(run_threaded)))
    in_a_fork(lambda: assert_identical(stream.process(x), expected[0]))
"""
    )


@pytest.mark.parametrize("first", ["import torch", "import recurra"])
def test_beside_pytorch(first):
    run_script(
        THREADED
        + """
import torch

torch.set_num_threads(2)
denormals = torch.full([1_000_000], 1e-40)
assert (denormals * 2).view(torch.int32).all()
in_a_fork(run_threaded)  # Only PyTorch has used threads so far.
run_threaded()
# The two may share their workers, whose floating-point mode must be as it was.
assert (denormals * 2).view(torch.int32).all()
assert torch.get_num_threads() == 2
in_a_fork(run_threaded)
""",
        first=first,
    )


def test_import_needs_only_numpy_and_starts_no_thread():
    run_script("""
        import sys
        assert not {"torch", "onnx", "h5py", "keras", "matplotlib"} & set(sys.modules)
        assert len(os.listdir("/proc/self/task")) == 1
    """)


def test_an_idle_process_burns_no_cpu():
    seconds = run_script(
        THREADED
        + """
import time

stream = model.stream(32, threads=2)
stream.process(x)
time.sleep(0.2)
before = time.process_time()
time.sleep(0.3)
print(time.process_time() - before)
"""
    )
    assert float(seconds) < 0.02


def test_no_more_threads_than_the_process_may_run_on():
    core = min(os.sched_getaffinity(0))
    run_script(
        THREADED
        + f"""
os.sched_setaffinity(0, [{core}])
run_threaded()
assert len(os.listdir("/proc/self/task")) == 1
"""
    )


def test_fewer_threads_than_asked_for_give_the_same():
    run_script(
        THREADED
        + """
run_threaded()
for layer in (cell(rng, "lstm", 3, 400), both_ways(rng, "gru", 3, 100)):
    model = rc.sequential(layer)
    assert_identical(model.run(x[0], threads=2), model.run(x[0]))
""",
        OMP_THREAD_LIMIT="1",
    )


LONG_RUNS = {
    "one thread": "rc.sequential(wide, narrow), (2_000_000, 1), {}",
    "masked": "rc.sequential(wide, narrow), (2, 1_000_000, 1), {'lengths': [1_000_000, 5]}",
    "threads on units": "rc.sequential(wide, narrow), (2_000_000, 1), {'threads': 2}",
    "threads on rows": "rc.sequential(wide, narrow), (200, 30_000, 1), {'threads': 2}",
    "threads on steps": "rc.sequential(dense(rng, 1, 768), dense(rng, 768, 768), narrow),"
    " (4_000_000, 1), {'threads': 2}",
    "reverse": "rc.sequential(both_ways(rng, 'lstm', 1, 1536), rc.Last()), (30_000, 1), {}",
}


@pytest.mark.parametrize("case", LONG_RUNS)
def test_ctrl_c_stops_a_long_run(case):
    """Each run would take tens of seconds. CPU time is measured, so a busy machine does no harm."""
    seconds = run_script(f"""
        import signal, time
        wide, narrow = cell(rng, "lstm", 1, 768), dense(rng, 768, 1)
        model, shape, arguments = {LONG_RUNS[case]}
        x = np.ones(shape, np.float32)
        expected = model.run(x[..., :2, :])
        # A timer of CPU time presses Ctrl-C, so that it falls inside the run.
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        start = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            model.run(x, **arguments)
        except KeyboardInterrupt:
            print(time.process_time() - start)
        assert_identical(model.run(x[..., :2, :]), expected)
    """)
    assert float(seconds) < 1.5


def test_ten_thousand_loads_leave_memory_flat(tmp_path):
    growth = run_script(
        MEMORY
        + """
import contextlib, sys

stack(rng).save(sys.argv[1])
damaged, x = open(sys.argv[1], "rb").read()[:-1], noise(rng, 2, 3)


def cycle():
    model = rc.Model.from_file(sys.argv[1])
    model.stream().process(x, mask=[1, 0])
    model.run(x.tolist())
    with contextlib.suppress(ValueError):
        model.stream().step(x)
    with contextlib.suppress(rc.ModelError):
        rc.Model.from_bytes(damaged)


for _ in range(500):
    cycle()
before, files = megabytes(), os.listdir("/proc/self/fd")
for _ in range(10_000):
    cycle()
assert os.listdir("/proc/self/fd") == files
print(megabytes() - before)
""",
        tmp_path / "model.rcr",
    )
    assert float(growth) < 0.25  # Leaking the smallest block each time would give 0.3.


def test_large_models_give_their_memory_back():
    growth = run_script(
        MEMORY
        + """
model = rc.sequential(cell(rng, "gru", 3, 512))
sizes = []
for _ in range(25):
    rc.Model.from_graph(model.graph).with_precision("int8").stream(threads=2)
    sizes.append(megabytes())
print(sizes[-1] - sizes[4])
"""
    )
    assert float(growth) < 4


def test_scratch_does_not_grow_with_the_sequence():
    growth = run_script(
        MEMORY
        + """
model = rc.sequential(cell(rng, "lstm", 1, 32), dense(rng, 32, 64), rc.Last())
x = np.ones((500_000, 1), np.float32)
before = megabytes()
model.run(x)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(int(peak.split()[1]) / 1024 - before)
"""
    )
    assert float(growth) < 8  # Keeping the hidden states would take 61.


def test_running_out_of_memory_is_an_exception():
    run_script("""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        forward = rc.sequential(cell(rng, "lstm", 1, 256))
        reverse = rc.sequential(cell(rng, "lstm", 1, 256, reverse=True), rc.First())
        x = np.zeros((4_000_000, 1), np.float32)
        attempts = [
            lambda: forward.run(x),
            lambda: reverse.run(x),
            lambda: forward.stream().process(x),
            lambda: forward.stream(2**24),
            lambda: reverse.stream(window=2**24),
            lambda: reverse.stream(2**24, window=2**24),
            lambda: rc.sequential(*[rc.Dense(np.zeros((4096, 4096), np.float32))] * 20),
        ]
        for number, attempt in enumerate(attempts):
            try:
                attempt()
            except MemoryError:
                assert_matches_reference(reverse, x[:3])
            else:
                raise AssertionError(f"attempt {number} found the memory")
    """)
