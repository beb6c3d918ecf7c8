"""int16 and int8: what gets narrowed, how close it stays, and that no sum overflows."""

import numpy as np
import pytest
import recurra as rc
from networks import (
    CELL_FORMS,
    assert_identical,
    both_ways,
    cell,
    decibels,
    dense,
    matrix,
    noise,
)

# Rounding a normal vector to 8 bits leaves about 42 dB. int16 spends its range on the norm, which
# leaves 104 - 10 log10(inputs) dB. A product rounds both operands, and a recurrence adds up.
LEAST_DECIBELS = {"int16": 70, "int8": 34}

narrow_precisions = pytest.mark.parametrize("precision", LEAST_DECIBELS)


def assert_stays_close(model, precision, x, **arguments):
    narrow = model.with_precision(precision)
    assert precision in narrow.narrowed.values()
    y, _ = narrow.run(x, **arguments)
    assert not np.array_equal(y, model.run(x, **arguments)[0])
    for exact in (model, narrow):  # The second has the rounded weights, but exact inputs.
        assert decibels(rc.reference.run(exact, x, **arguments)[0], y) > LEAST_DECIBELS[precision]
    return narrow


def int8_product(weight, scale):
    """with_precision would give 8 bits only behind a cell."""
    graph = rc.sequential(rc.Dense(weight)).with_precision("int16").graph
    x, product = graph.nodes
    weights = {"weight": np.int8(weight), "weight_scale": np.float32(scale)}
    return rc.Model.from_graph(graph._replace(nodes=(x, product._replace(weights=weights))))


def product_of(weight, precision):
    """A model that is one narrow product, and the weights that it really holds."""
    if precision == "int8":
        scale = np.abs(weight).max(1).clip(1e-30) / np.float32(127)
        model = int8_product(np.rint(weight / scale[:, None]), scale)
    else:
        model = rc.sequential(rc.Dense(weight)).with_precision("int16")
    assert model.narrowed == {"dense0.weight": precision}
    return model, model.weights["dense0.weight"].astype(np.float64)


@narrow_precisions
@pytest.mark.parametrize("kind", CELL_FORMS)
@pytest.mark.parametrize("hidden", [113, 128])
def test_cells(rng, precision, kind, hidden):
    model = rc.sequential(both_ways(rng, kind, 77, hidden))
    mask = rng.random((3, 7)) < 0.8
    assert_stays_close(model, precision, noise(rng, 3, 7, 77), lengths=[7, 3, 6], mask=mask)


@narrow_precisions
@pytest.mark.parametrize(("kind", "hidden"), [("lstm", 387), ("gru", 451), ("rnn", 770)])
def test_cells_too_large_for_the_cache(rng, precision, kind, hidden):
    """These round their state in segments, and take another kernel for one row than for a batch."""
    model, x = rc.sequential(cell(rng, kind, 3, hidden)), noise(rng, 8, 5, 3)
    narrow = assert_stays_close(model, precision, x)
    y, state = narrow.run(x)
    for rows in (1, 2, 3):
        for threads in (1, 2):
            assert_identical(narrow.run(x[:rows], threads=threads), (y[:rows], state[:rows]))
    stream = narrow.stream()
    for row in (0, 1):
        assert_identical(np.stack([stream.step(frame) for frame in x[row]]), y[row])
        stream.reset()
    assert_identical(rc.Model.from_graph(narrow.graph).run(x), (y, state))

    x[0, 1, 0] = np.nan
    spoiled, _ = narrow.run(x)
    assert np.isnan(spoiled[0, 1:]).all()
    assert np.isnan(narrow.run(x[0])[0][1:]).all()
    assert_identical(spoiled[1:], y[1:])


@narrow_precisions
def test_dense_and_conv1d(rng, precision):
    convolution = rc.Conv1d(matrix(rng, 95, 30, 3), noise(rng, 95), "tanh", padding=1)
    for head in (dense(rng, 90, 101, "relu"), convolution):
        model = rc.sequential(cell(rng, "gru", 2, 90), head)
        narrow = assert_stays_close(model, precision, noise(rng, 2, 40, 2))
        assert narrow.narrowed[f"{head.op}0.weight"] == precision


@narrow_precisions
def test_products_at_sizes_around_words_vectors_and_panels(rng, precision):
    shapes = [(513, size) for size in (16, 17, 18, 19, 31, 32, 33, 63, 64, 65)]
    shapes += [(outputs, 259) for outputs in (32, 33, 47, 48, 49, 63, 64, 65, 81)]
    for shape in shapes:
        model, weight = product_of(matrix(rng, *shape), precision)
        x = noise(rng, 100, shape[1])
        y, _ = model.run(x)
        assert decibels(x @ weight.T, y) > LEAST_DECIBELS[precision]
        for rows in range(1, 10):
            assert_identical(model.run(x[-rows:])[0], y[-rows:])


def extreme_rows(rng, size):
    """All at the maximum, of either sign or both; all zero; one huge element; tiny; ordinary."""
    signs = np.sign(noise(rng, size))
    spike = np.where(np.arange(size) == size - 1, 1e12, 1)
    rows = [np.ones(size), -np.ones(size), signs, -signs, 0 * signs, spike, signs * 1e-12]
    return np.float32([*rows, signs * 1e15, noise(rng, size)])


@narrow_precisions
@pytest.mark.parametrize("size", [256, 1001, 20_000])
def test_extreme_weights_and_inputs_do_not_overflow(rng, precision, size):
    """Each row also meets itself, which gives the largest sum that there can be."""
    x = extreme_rows(rng, size)
    model, weight = product_of(np.tile(x, (4, 1)), precision)
    y, _ = model.run(x)
    norms = np.outer(np.linalg.norm(x.astype(np.float64), axis=1), np.linalg.norm(weight, axis=1))
    assert (np.abs(y - x @ weight.T) <= (0.002 if precision == "int16" else 0.02) * norms).all()
    assert_identical(np.vstack([model.run(row[None])[0] for row in x]), y)


@pytest.mark.parametrize("rows", [1, 2, 3, 7, 20])
def test_int8_sums_are_exact(rng, rows):
    """Neighbours at the ends of the range are what x86's byte product would saturate on."""
    weight = np.float32(rng.choice([-128, -127, -1, 0, 1, 55, 127], (75, 203)))
    x = np.float32(rng.choice([-127, -126, -1, 0, 1, 90, 127], (rows, 203)))
    assert_identical(int8_product(weight, np.ones(75)).run(x)[0], x @ weight.T)


def test_the_longest_int8_product_does_not_overflow():
    x = np.ones((2, 2**17), np.float32) * np.float32([[1], [-1]])
    model, weight = product_of(np.tile(x, (16, 1)), "int8")
    np.testing.assert_allclose(model.run(x)[0], x @ weight.T, rtol=1e-6)


@narrow_precisions
def test_one_bad_element_spoils_its_own_row_only(rng, precision):
    model, _ = product_of(np.sign(noise(rng, 130, 67)), precision)
    x = noise(rng, 68, 67)
    clean, _ = model.run(x)
    for value in (np.inf, -1e38, np.nan):
        np.fill_diagonal(x, value)
        y, _ = model.run(x)
        assert_identical(y[67], clean[67])
        assert (np.isnan(y[:67]) if np.isnan(value) else np.abs(y[:67]) > 1e25).all()


def test_which_products_are_narrowed(rng):
    model = rc.sequential(
        cell(rng, "gru", 100, 100, name="first"),
        cell(rng, "lstm-projected", 100, 120, name="projected"),
        cell(rng, "rnn", 81, 110, activation="relu", name="unbounded"),
        cell(rng, "gru", 110, 8, name="small"),
    )
    eight_bits = {"first.w_hh", "projected.w_ih", "projected.w_hr"}
    others = {"first.w_ih", "projected.w_hh", "unbounded.w_ih", "unbounded.w_hh"}
    all_sixteen = dict.fromkeys(eight_bits | others, "int16")
    assert model.narrowed == {}
    assert model.with_precision("int16").narrowed == all_sixteen
    assert model.with_precision("int8").narrowed == all_sixteen | dict.fromkeys(eight_bits, "int8")


@narrow_precisions
def test_small_products_stay_in_float32(rng, precision):
    model, x = rc.sequential(cell(rng, "lstm", 1, 32), dense(rng, 32, 1)), noise(rng, 9, 1)
    assert_identical(model.with_precision(precision).run(x), model.run(x))


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_matrix_that_integers_cannot_hold_stays_in_float32(rng, value):
    weight = matrix(rng, 100, 100)
    weight[3, 4] = value
    assert rc.sequential(rc.Dense(weight)).with_precision("int16").narrowed == {}


def test_precision_is_chosen_once(rng):
    model = rc.sequential(cell(rng, "gru", 3, 64))
    narrow = model.with_precision("int16")
    assert (model.precision, narrow.precision) == ("float32", "int16")
    for other in ("int8", "float32"):
        with pytest.raises(ValueError, match="already int16"):
            narrow.with_precision(other)
    with pytest.raises(ValueError, match=r"int16.*bfloat16|bfloat16.*int16"):
        model.with_precision("bfloat16")


@pytest.mark.parametrize(("precision", "share"), [("int16", 0.52), ("int8", 0.27)])
def test_files_hold_the_narrow_weights(rng, precision, share):
    model = rc.sequential(cell(rng, "gru", 1, 256))
    assert len(model.with_precision(precision).to_bytes()) < share * len(model.to_bytes())
