"""Overload, infinities, NaN, denormals and long runs."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest
import recurra as rc
from networks import (
    CELL_FORMS,
    GATES,
    PRECISIONS,
    assert_close,
    assert_identical,
    assert_matches_reference,
    cell,
    noise,
    stack,
)

OVERLOADS = np.float32([30, 1e3, 1e10, 1e20, 1e30, np.inf])


@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize("hidden", [3, 16, 70])
def test_overload_saturates_and_passes(rng, kind, hidden):
    """Lanes that pad 3 or 70 units to whole vectors compute 0 * infinity, which must not leak."""
    model = rc.sequential(cell(rng, kind, 1, hidden))
    x = noise(rng, 12, 4, 1)
    x[:, 1, 0] = [*OVERLOADS, *-OVERLOADS]
    y, _ = assert_matches_reference(model, x)
    assert np.isfinite(y).all()
    assert_identical(model.run(x[-1])[0], y[-1])


@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_overload_saturates_narrow_cells(rng, kind, precision):
    model = rc.sequential(cell(rng, kind, 77, 115))
    x = noise(rng, 6, 3, 77)
    x[:, 1, 76] = [1e10, 1e30, np.inf, -1e10, -1e30, -np.inf]
    y, _ = model.with_precision(precision).run(x)
    assert np.isfinite(y).all()
    # A weight that rounds to zero no longer saturates its unit, so a few units may differ.
    assert np.median(np.abs(y - model.run(x)[0]), axis=(1, 2)).max() < 0.01


@pytest.mark.parametrize("options", [{}, {"clip": 1e35}], ids=["standard", "general"])
def test_gates_stay_between_zero_and_one(options):
    """With h = 1 and a candidate of 0, a GRU's output is its update gate."""
    layer = rc.GRU([[0], [1], [0]], np.zeros((3, 1)), h0=[1], **options)
    rising = np.concatenate([np.linspace(0, 29, 20_000, dtype=np.float32), OVERLOADS[:-1]])
    x = np.concatenate([-rising[::-1], rising])
    z = rc.sequential(layer).run(x[:, None, None])[0].ravel()
    assert (z.min(), z[0], z[-1], z.max()) == (0, 0, 1, 1)
    assert np.abs(z - (0.5 + 0.5 * np.tanh(x.astype(np.float64) / 2))).max() < 2e-7


def test_tanh_stays_within_one():
    """Nothing clamps it, so every float is tried where rounding could carry it past 1."""
    x = np.arange(*np.float32([6, 10]).view(np.int32), dtype=np.int32).view(np.float32)
    y, _ = rc.sequential(rc.tanh, input_size=1024).run(x.reshape(-1, 1024))
    assert y.max() == 1
    assert np.abs(y.ravel() - np.tanh(x, dtype=np.float64)).max() < 4e-7


@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize(("precision", "hidden"), [("float32", 5), *((p, 115) for p in PRECISIONS)])
def test_nan_stays_in_its_own_sequence_until_reset(rng, kind, precision, hidden):
    model = rc.sequential(cell(rng, kind, 77, hidden)).with_precision(precision)
    x = noise(rng, 9, 4, 77)
    clean, _ = model.run(x)
    spoiled, expected = x.copy(), clean.copy()
    spoiled[4, 1, 76] = np.nan
    expected[4, 1:] = np.nan
    pool, single = model.stream(9), model.stream()
    np.testing.assert_array_equal(pool.process(spoiled), expected)
    np.testing.assert_array_equal(single.process(spoiled[4]), expected[4])
    pool.reset()
    single.reset()
    assert_identical((pool.process(x), single.process(x[4])), (clean, clean[4]))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_scratch_full_of_nan_changes_nothing(rng, precision):
    model, x = stack(rng, 3, 67).with_precision(precision), noise(rng, 5, 200, 3)
    stream = model.stream(5)
    stream.process(np.full_like(x, np.nan))
    stream.reset()
    assert_identical(
        stream.process(x, lengths=[3, 200, 0, 1, 9]), model.run(x, lengths=[3, 200, 0, 1, 9])[0]
    )


@pytest.mark.parametrize("kind", GATES)
def test_error_does_not_grow_over_a_million_steps(rng, kind):
    model = rc.sequential(cell(rng, kind, 1, 8))
    model = model.with_weights({f"{kind}0.w_hh": model.weights[f"{kind}0.w_hh"] / 2})
    levels = np.tile(np.float32([1, 0, 100, 1]).repeat(1000), 250)  # Signal, silence, overload.
    x = noise(rng, levels.size, 1) * levels[:, None]
    stream = model.stream()
    y = np.concatenate([stream.process(block) for block in np.split(x, 250)])

    # A stable model forgets: after some hundred steps the reference no longer depends on where it
    # began, so it need not run the million steps. Two different beginnings show that.
    def error_after(start):
        part, settled = slice(start + 700, start + 3100), slice(300, None)
        exact, _ = rc.reference.run(model, x[part])
        other, _ = rc.reference.run(model, x[part][:301], np.ones(model.state_size))
        assert_close(other[300], exact[300], 1e-12)
        return np.abs(y[part] - exact)[settled].max()

    early, late = error_after(0), error_after(996_000)
    assert late < 3 * early < 1e-4


@pytest.mark.parametrize("kind", CELL_FORMS)
def test_a_fading_state_never_becomes_denormal(rng, kind):
    """Denormals are what makes silence slow elsewhere."""
    model = rc.sequential(cell(rng, kind, 1, 8, b_ih=None, b_hh=None))
    x = np.zeros((3000, 1), np.float32)
    x[0] = 1
    size = np.abs(model.run(x)[0])
    assert size[0].max() > 1e-3
    assert size[-1].max() < 1e-35
    assert not ((size > 0) & (size < np.finfo(np.float32).tiny)).any()


def test_denormals_count_as_zero_inside_a_call_only():
    tiny = np.float32([[1e-40]])
    model = rc.sequential(rc.Dense([[1e30]]))
    for call in (lambda x: model.run(x)[0], model.stream().process):
        assert call(tiny) == 0
        assert (tiny * np.float32(2)).view(np.int32) != 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constant is x86's")
def test_the_callers_rounding_mode_has_no_effect_and_is_kept(rng):
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800
    model, x, one, little = stack(rng), noise(rng, 9, 3), np.float32([1]), np.float32([1e-20])
    expected = model.run(x)
    libm.fesetround(upward)
    try:
        result, rounded = model.run(x), one + little
    finally:
        libm.fesetround(0)
    assert rounded > 1
    assert_identical(result, expected)
