"""What cannot be imported exactly is refused, by name."""

import numpy as np
import pytest
import recurra as rc
from onnx_files import Builder, assert_close, noise, session


def gru(b, x, **attributes):
    return b.Squeeze(b.cell("GRU", x, 4, 4, **attributes)[0], [1])


def over_time(b, x, layer):
    return b.Transpose(layer(b.Transpose(x, perm=[1, 2, 0])), perm=[2, 0, 1])


def unrolled(b, x, h, weights):
    for step, weight in enumerate(weights):
        h = b.Tanh(b.Add(b.Gather(x, step), b.MatMul(h, weight)))
    return h


def shifted(b, x, steps, value=None, **mode):
    return b.Slice(b.Pad(x, [steps, 0, 0, 0, 0, 0], value, **mode), [0], [-steps], [0])


def last(b, x):
    return b.Gather(x, -1)


def spliced(b, start, rest):
    return b.Concat(b.Slice(start, [0], [1], [0]), b.Slice(rest, [1], [2**62], [0]), axis=0)


# Functions of x [6, 2, 4], time first, and what the error must say.
CASES = {
    "mean over time": (
        lambda b, x: b.ReduceMean(gru(b, x), axes=[0]),
        "ReduceMean node 'reducemean2'.*pooling",
    ),
    "softmax over time": (lambda b, x: b.Softmax(gru(b, x), axis=0), "Softmax node.*attention"),
    "attention": (
        lambda b, x: b.MatMul(y := gru(b, x), b.Transpose(y, perm=[0, 2, 1])),
        "MatMul node.*attention",
    ),
    "flattened time": (
        lambda b, x: b.linear(b.Flatten(b.Transpose(gru(b, x), perm=[1, 0, 2])), 24, 2),
        "MatMul node.*flattening",
    ),
    "mean over the batch": (
        lambda b, x: b.Sub(y := gru(b, x), b.ReduceMean(y, axes=[1])),
        "ReduceMean node.*batch",
    ),
    "centred convolution": (
        lambda b, x: gru(b, over_time(b, x, lambda x: b.Conv(x, b.random(4, 4, 3), pads=[1, 1]))),
        "Conv node 'conv1' .* not causal",
    ),
    "unpadded convolution": (
        lambda b, x: over_time(b, gru(b, x), lambda x: b.Conv(x, b.random(4, 4, 3))),
        "Conv node .* drops steps",
    ),
    "max pool over time": (
        lambda b, x: over_time(b, gru(b, x), lambda x: b.MaxPool(x, kernel_shape=[2])),
        "MaxPool node.*pooling",
    ),
    "2-d convolution": (
        lambda b, x: b.Conv(b.Unsqueeze(gru(b, x), [1]), b.random(1, 1, 3, 3), pads=[1] * 4),
        "Conv node.*one-dimensional",
    ),
    "reversed output": (
        lambda b, x: b.Slice(gru(b, x), [-1], [-(2**62)], [0], [-1]),
        "output 'y'.*reversed",
    ),
    "a middle step": (lambda b, x: b.Gather(gru(b, x), 3), "output 'y'.*cut"),
    "repeated summary": (
        lambda b, x: gru(b, b.Tile(b.cell("GRU", x, 4, 4)[1], [6, 1, 1])),
        "GRU node 'gru2'.*repeated",
    ),
    "encoder and decoder": (
        lambda b, x: b.cell("GRU", x, 4, 4, None, b.cell("GRU", x, 4, 4)[1])[0],
        "GRU node 'gru1'.*decoder",
    ),
    "positional encoding": (
        lambda b, x: gru(b, b.Add(x, b.random(6, 1, 4))),
        "Add node.*positional",
    ),
    "constant lengths": (
        lambda b, x: b.cell("GRU", x, 4, 4, np.int32([6, 3]))[0],
        "GRU node.*lengths=",
    ),
    "initial state by row": (
        lambda b, x: b.cell("GRU", x, 4, 4, None, b.random(1, 2, 4))[0],
        "output 'y'.*batch",
    ),
    "unknown operator": (lambda b, x: b.ArgMax(gru(b, x), axis=2), "ArgMax node.*not supported"),
    "unknown attribute": (lambda b, x: gru(b, x, zoneout=0.1), r"GRU node.*\['zoneout'\]"),
    "rounding": (lambda b, x: b.Cast(b.Cast(gru(b, x), to=7), to=1), "Cast node.*rounding"),
    "training": (lambda b, x: b.Dropout(gru(b, x), 0.5, True), "Dropout node.*training"),
    "weights as an input": (
        lambda b, x: b.GRU(x, b.input("w", [1, 12, 4]), b.random(1, 12, 4), hidden_size=4),
        "constants={'w'",
    ),
    "other weights at one step": (
        lambda b, x: unrolled(b, x, np.zeros((2, 4)), [w := b.random(4, 4), -w, w, w, w, w]),
        "not one computation",
    ),
    "loop from a hidden constant": (
        lambda b, x: unrolled(b, x, np.ones((2, 4)), [b.random(4, 4)] * 6),
        "not one computation",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_refused(name, tmp_path):
    function, message = CASES[name]
    b = Builder()
    path = b.save(tmp_path, y=function(b, b.input("x", [6, 2, 4])))
    with pytest.raises(rc.ModelError, match=message):
        rc.load(path)


OPEN_CASES = {
    "divided by the length": (
        lambda b, y: b.Div(y, b.Cast(b.Gather(b.Shape(y), 0), to=1)),
        "depends on the length",
    ),
    "the first hundred steps": (lambda b, y: b.Slice(y, [0], [100], [0]), "Slice node.*0 to 100"),
    "centred on the batch": (
        lambda b, y: b.Sub(y, b.ReduceMean(y, axes=[1])),
        "ReduceMean node.*mixes the sequences.*batch of one",
    ),
    "batch reversed": (lambda b, y: b.Slice(y, [-1], [-(2**62)], [1], [-1]), "reorders them"),
    "last of a splice": (lambda b, y: last(b, spliced(b, b.Neg(y), y)), "spliced.*shapes="),
    "last of a padded shift": (
        lambda b, y: last(b, b.Mul(y, shifted(b, y, 1, 0.5))),
        "spliced.*shapes=",
    ),
    "last of a cropping pad": (
        lambda b, y: last(b, b.Sub(y, b.Pad(y, [1, 0, 0, -1, 0, 0], mode="edge"))),
        "spliced.*shapes=",
    ),
    "last of a long shift": (lambda b, y: b.Add(last(b, y), last(b, shifted(b, y, 24))), "length"),
    "step 3": (lambda b, y: b.Gather(y, 3), "output 'y'"),
}


@pytest.mark.parametrize("name", OPEN_CASES)
def test_refused_at_an_open_length(name, tmp_path):
    function, message = OPEN_CASES[name]
    b = Builder()
    path = b.save(tmp_path, y=function(b, gru(b, b.input("x", ["time", "batch", 4]))))
    with pytest.raises(rc.ModelError, match=message):
        rc.load(path)


def test_time_is_not_hidden_in_a_batch_of_one(tmp_path):
    b = Builder()
    x = b.input("x", ["time", "batch", 4])
    with pytest.raises(rc.ModelError, match="ReduceMean"):
        rc.load(b.save(tmp_path, y=b.Sub(x, b.ReduceMean(x, axes=[0]))))


def test_a_shift_in_time_is_not_hidden_in_a_batch_of_two(tmp_path):
    b = Builder()
    x = b.input("x", ["time", "batch", 4])
    with pytest.raises(rc.ModelError):
        rc.load(b.save(tmp_path, y=b.Mul(b.Sigmoid(shifted(b, x, 2, 0.5)), x)))


def test_the_last_step_after_a_shift_is_exact_or_needs_a_fixed_length(rng, tmp_path):
    def save(*value):
        b = Builder()
        y = gru(b, b.input("x", ["time", "batch", 4]))
        return b.save(tmp_path, y=last(b, b.Sub(y, shifted(b, y, 1, *value))))

    model, runtime = rc.load(path := save()), session(path)
    for steps in (1, 2, 3, 12):
        x = noise(rng, steps, 2, 4)
        assert_close(model.run(x)[0], runtime(x=x)[0])
    model = rc.load(path := save(0.5), shapes={"x": (12, None, 4)})
    assert_close(model.run(x)[0], session(path)(x=x)[0])


@pytest.mark.parametrize("batch", [1, 3])
def test_last_step_of_padded_sequences_is_not_the_last_valid_one(batch, tmp_path):
    b = Builder()
    x, lengths = b.input("x", [6, batch, 4]), b.input("lengths", [batch], np.int32)
    path = b.save(tmp_path, y=b.Gather(b.cell("GRU", x, 4, 4, lengths)[0], -1))
    with pytest.raises(rc.ModelError, match="last step of the padding"):
        rc.load(path)
