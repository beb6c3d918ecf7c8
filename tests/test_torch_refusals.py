"""What cannot be imported exactly is refused, and the message says where and why."""

import collections

import numpy as np
import pytest
import recurra as rc
import torch
from torch import nn
from torch.nn import functional as F
from torch_support import Net, WithState

ELSEWHERE = torch.zeros(4)


def net(function):
    torch.manual_seed(0)
    return Net(
        function,
        rnn=nn.GRU(4, 4, batch_first=True),
        image=nn.Conv2d(1, 1, 3, padding=1),
        centred=nn.Conv1d(4, 4, 3, padding=1),
        unpadded=nn.Conv1d(4, 4, 3),
        attention=nn.MultiheadAttention(4, 2, batch_first=True),
        norm=nn.BatchNorm1d(4, track_running_stats=False),
        calls=0,
    )


def counts_calls(m, x):
    m.calls += 1
    return m.rnn(x)[0] * (m.calls < 1000)


def last_change(y, first):
    return (y - torch.cat([first, y[:, :-1]], 1))[:, -1]


REFUSED = {
    r"layer 'image' \(Conv2d\).*only Conv1d": lambda m, x: m.image(x[:, None])[:, 0],
    r"layer 'centred' \(Conv1d\).*not causal": lambda m, x: m.rnn(m.centred(x.mT).mT)[0],
    r"'unpadded'.*drops steps": lambda m, x: m.rnn(m.unpadded(x.mT).mT)[0][:, -1],
    r"complex numbers": lambda m, x: torch.view_as_complex(x.view(*x.shape[:2], 2, 2)).abs(),
    r"'centred'.*pad it on the left": lambda m, x: m.centred(x.mT).mT,
    r"layer 'attention' \(MultiheadAttention\)": lambda m, x: m.attention(x, x, x)[0],
    r"layer 'norm' \(BatchNorm1d\).*statistics": lambda m, x: m.norm(m.rnn(x)[0][:, -1]),
    r"mean in Net.*pooling": lambda m, x: m.rnn(x)[0].mean(1),
    r"max in Net.*pooling": lambda m, x: x.max(1)[0],
    r"softmax in Net.*distant steps": lambda m, x: x.softmax(1),
    r"mixes the sequences": lambda m, x: m.rnn(x - x.mean(0))[0],
    r"cumsum in Net.*not supported": lambda m, x: m.rnn(x.cumsum(1))[0],
    r"output 0.*reversed in time": lambda m, x: m.rnn(x)[0].flip(1),
    r"output 0.*cut": lambda m, x: m.rnn(x)[0][:, ::2],
    r"argmax.*return the scores": lambda m, x: m.rnn(x)[0].argmax(-1),
    r"gt in Net.*comparing": lambda m, x: torch.where(x > 0, x, m.rnn(x)[0]),
    r"layer 'rnn' \(GRU\).*encoder and the decoder": lambda m, x: m.rnn(x, m.rnn(x)[1])[0],
    r"positional": lambda m, x: m.rnn(x + torch.arange(x.shape[1])[:, None])[0],
    r"random.*training=self.training": lambda m, x: F.dropout(m.rnn(x)[0]),
    r"randn.*start states from zeros": lambda m, x: m.rnn(x, torch.randn(1, len(x), 4))[0],
    r"rounding to torch.float16": lambda m, x: m.rnn(x.half().float())[0],
    r"Python reads a value": lambda m, x: m.rnn(x if x.max() < 100 else x / 100)[0],
    r"Python reads.*numpy": lambda m, x: m.rnn(torch.from_numpy(np.tanh(x.numpy())))[0],
    r"attribute 'calls'": counts_calls,
    r"no attribute of the module": lambda m, x: x + ELSEWHERE.add_(1),
    # Only the self-check can find these.
    r"does not reproduce Net.*length": lambda m, x: m.rnn(x)[0] / x.shape[1],
    r"does not reproduce Net.*batch size": lambda m, x: m.rnn(x)[0] * len(x),
    r"does not reproduce Net.*103 steps": lambda m, x: m.rnn(x[:, -100:])[0],
    r"of 1 steps.*pad a shift in time with zeros": lambda m, x: last_change(x, x[:, :1]),
    r"of 2 steps.*the length": lambda m, x: torch.cat([-x[:, :2], x[:, 2:]], 1)[:, -1],
}


@pytest.mark.parametrize("message", REFUSED)
@pytest.mark.parametrize("shape", [(1, 1, 4), (2, 5, 4)])
def test_refusals(message, shape):
    with pytest.raises(rc.ModelError, match=message) as error:
        rc.from_torch(net(REFUSED[message]), torch.zeros(shape))
    assert not any(word in str(error.value) for word in ("export", "constants=", "ONNX"))
    assert not ELSEWHERE.any()


def test_pooling_is_not_hidden_by_an_example_of_one_step():
    def forward(m, x, state):
        y, state = m.rnn(x, state)
        return y.mean(1), state

    module = WithState(forward, rnn=nn.GRU(4, 4, batch_first=True))
    with pytest.raises(rc.ModelError, match="pooling"):
        rc.from_torch(module, (torch.zeros(1, 1, 4), torch.zeros(1, 1, 4)))


def test_ids_without_a_time_axis_are_not_taken_for_lengths():
    def forward(m, x, speaker):
        return m.rnn(x + m.voices(speaker)[:, None])[0]

    module = WithState(forward, rnn=nn.GRU(4, 4, batch_first=True), voices=nn.Embedding(3, 4))
    with pytest.raises(rc.ModelError, match="no time axis"):
        rc.from_torch(module, (torch.zeros(2, 5, 4), torch.tensor([0, 1])))


def test_state_hidden_in_a_closure_is_noticed():
    state = [None]

    def forward(m, x):
        y, h = m.rnn(x, state[0].expand(1, len(x), 4) if state[0] is not None else None)
        state[0] = h[:, :1]
        return y

    with pytest.raises(rc.ModelError, match="does not reproduce"):
        rc.from_torch(net(forward), torch.zeros(1, 5, 4))


@pytest.mark.filterwarnings("ignore")
def test_wrong_arguments():
    module = net(lambda m, x: m.rnn(x)[0])
    with pytest.raises(TypeError, match="from_state_dict"):
        rc.from_torch(module.state_dict())
    with pytest.raises(TypeError, match=r"torch\.jit\.load"):
        rc.from_torch("policy.pt")
    with pytest.raises(TypeError, match=r"rc\.from_torch"):
        rc.sequential(module)
    with pytest.raises(rc.ModelError, match="scripted GRU has no forward"):
        rc.from_torch(torch.jit.script(module.rnn), torch.zeros(1, 5, 4))
    with pytest.raises(rc.ModelError, match="give an example"):
        rc.from_torch(module)
    with pytest.raises(TypeError, match="what you would call the module with"):
        rc.from_torch(module, (1, 5, 4))
    with pytest.raises(ValueError, match=r"fails on the example.*Expected 4, got 5"):
        rc.from_torch(module, torch.zeros(1, 5, 5))
    with pytest.raises(rc.ModelError, match="Conv2d"):
        rc.from_torch(nn.Sequential(nn.Conv2d(1, 1, 3), nn.Flatten(), nn.Linear(4, 2)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layer", [nn.GRU, nn.Linear])
def test_quantised_layers(layer):
    module = torch.ao.quantization.quantize_dynamic(Net(lambda m, x: m.it(x), it=layer(4, 4)))
    with pytest.raises(rc.ModelError, match=r"layer 'it'.*with_precision"):
        rc.from_torch(module, torch.zeros(2, 5, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: last_change(y := m.rnn(x)[0], torch.zeros_like(y[:, :1])),
        lambda m, x: m.rnn(x.squeeze())[1][-1],  # Takes a batch of single steps for one sequence.
    ],
)
def test_short_sequences_are_no_cause_to_refuse_these(function):
    module, x = net(function), torch.randn(2, 6, 4)
    y, _ = rc.from_torch(module, x).run(x[:, :2].numpy())
    np.testing.assert_allclose(y, module(x[:, :2]).detach(), atol=1e-5)


def test_hidden_memory_of_a_single_step_is_not_blamed_on_a_shift():
    calls = collections.Counter()

    def forward(m, x, state):
        calls[m] += 1
        state = m.cell(x, state)
        return state * (2 if calls[m] > 10 else 1), state

    module = WithState(forward, cell=nn.GRUCell(4, 4))
    with pytest.raises(rc.ModelError, match="only a part of its memory"):
        rc.from_torch(module, (torch.zeros(4), torch.zeros(4)))
