"""Models that a researcher might bring, each a function from one example's shape and the number of classes."""

import warnings

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations


class Custom(nn.Module):
    """`function(self, inputs)`, over these layers and weights."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, each in parts.items():
            setattr(self, name, each)

    def forward(self, inputs):
        return self.function(self, inputs)


def headed(shape, classes, *body):
    width = nn.Sequential(*body).eval()(torch.zeros(2, *shape))[0].numel()
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(width, classes)).train()


def around(body):
    """A model that has `body()`'s layers before a linear one."""
    return lambda shape, classes: headed(shape, classes, *body())


def codes(_, inputs):
    return (inputs.abs() * 2).long() % 5


def pairs():
    return nn.Unflatten(1, (3, 2))


def weight(*shape):
    return nn.Parameter(torch.randn(shape) / 2)


def tied():
    first, second = nn.Linear(6, 6), nn.Linear(6, 6)
    second.weight = first.weight
    return first, nn.Tanh(), second


def hooked(register, hook):
    register(layer := nn.Linear(6, 6))(hook)
    return [layer]


def replaced_forward():
    layer = nn.Linear(6, 6)
    layer.forward = lambda inputs: F.linear(inputs, layer.weight.square(), layer.bias)
    return [layer]


def hooked_weight_norm():
    with warnings.catch_warnings(action="ignore"):
        return [nn.utils.weight_norm(nn.Linear(6, 4))]


def aliased():
    layer = nn.Linear(6, 6)
    return [Custom(lambda m, x: m.layer(x) @ m.kept[0] if m.training else m.layer(x), layer=layer, kept=[layer.weight])]


def frozen_bias():
    layer = nn.Linear(6, 6)
    layer.bias.requires_grad_(False)
    return [layer]


def recurrent(kind, **options):
    return pairs(), Custom(lambda m, x: m.rnn(x)[0], rnn=kind(2, 4, batch_first=True, **options))


def attention():
    return pairs(), Custom(lambda m, x: x + m.heads(x, x, x)[0], heads=nn.MultiheadAttention(2, 2, batch_first=True))


def transformer(dropout):
    return pairs(), nn.Linear(2, 8), nn.TransformerEncoderLayer(8, 2, 8, dropout, "gelu", batch_first=True)


def reused():
    return [
        Custom(
            lambda m, x: (hidden := m.twice(m.frozen(x.mul_(0.5))).relu_()) + m.twice(hidden).tanh_(),
            frozen=nn.Linear(6, 4).requires_grad_(False),
            twice=nn.Linear(4, 4),
            unused=nn.Linear(1, 1),
        )
    ]


SHAPE = (6,)
_BODIES = {
    "ParameterList": lambda: [
        Custom(lambda m, x: x @ m.all[0] + m.all[1], all=nn.ParameterList([weight(6, 4), weight(4)]))
    ],
    "a child's weight": lambda: [Custom(lambda m, x: F.linear(x, m.child.weight), child=nn.Linear(6, 4))],
    "tied decoder": lambda: [Custom(lambda m, x: m.encoder(x).tanh() @ m.encoder.weight, encoder=nn.Linear(6, 4))],
    "tied weights": tied,
    "one layer twice": lambda: [nn.Linear(6, 6), nn.Tanh()] * 2,
    "reflect padding": lambda: [pairs(), nn.Conv1d(3, 4, 3, padding=1, padding_mode="reflect")],
    "circular padding": lambda: [pairs(), nn.Conv1d(3, 4, 3, padding=1, padding_mode="circular")],
    "grouped and dilated": lambda: [nn.Unflatten(1, (2, 3)), nn.Conv1d(2, 4, 2, groups=2, dilation=2)],
    "functional convolution": lambda: [
        Custom(
            lambda m, x: F.conv2d(x.view(-1, 1, 1, 3), m.kernel, stride=2, padding=[1]).view(len(x), -1),
            kernel=weight(2, 1, 2, 2),
        )
    ],
    "linear on a constant": lambda: [Custom(lambda m, x: x * m.table(torch.ones(2)), table=nn.Linear(2, 6))],
    "padding_idx": lambda: [Custom(codes), nn.Embedding(5, 3, padding_idx=0)],
    "sparse embedding": lambda: [Custom(codes), nn.Embedding(5, 3, sparse=True)],
    "max_norm": lambda: [Custom(codes), nn.Embedding(5, 3, max_norm=0.5)],
    "LSTM": lambda: recurrent(nn.LSTM, bidirectional=True),
    "GRU": lambda: recurrent(nn.GRU),
    "attention": attention,
    "transformer": lambda: transformer(0),
    "weight_norm": lambda: [parametrizations.weight_norm(nn.Linear(6, 4))],
    "weight_norm by hook": hooked_weight_norm,
    "spectral_norm": lambda: [parametrizations.spectral_norm(nn.Linear(6, 4))],
    "InstanceNorm": lambda: [nn.Unflatten(1, (2, 3)), nn.InstanceNorm1d(2, affine=True, track_running_stats=True)],
    "forward hook": lambda: hooked(lambda layer: layer.register_forward_hook, lambda _, __, output: 3 * output),
    "weight hook": lambda: hooked(lambda layer: layer.weight.register_hook, torch.tril),
    "replaced forward": replaced_forward,
    "aliased weight": aliased,
    "transposed weight": lambda: [Custom(lambda m, x: x @ m.own, own=nn.Parameter(torch.randn(4, 6).T))],
    "frozen bias": frozen_bias,
    "frozen, reused, unused and in place": reused,
    "control flow": lambda: [
        Custom(lambda m, x: torch.stack([m.a(r) if r[0] > 0 else r for r in x]), a=nn.Linear(6, 6))
    ],
    "folded batch axis": lambda: [pairs(), nn.Flatten(0, 1), nn.Linear(2, 4), nn.Unflatten(0, (-1, 3))],
}
UNPROVED = {name: around(body) for name, body in _BODIES.items()}
UNPROVED["squeezed"] = lambda shape, classes: Custom(lambda m, x: m.out(x).squeeze(), out=nn.Linear(6, classes))
WITH_DROPOUT = {
    "bare parameter with dropout": around(
        lambda: [Custom(lambda m, x: m.drop(x * m.gain), gain=weight(6), drop=nn.Dropout(0.2))]
    ),
    "transformer with dropout": around(lambda: transformer(0.1)),
    "chain with dropout": around(lambda: [nn.Linear(6, 8), nn.Dropout(0.2, inplace=True)]),
}


def centred(shape, classes):
    return Custom(lambda m, x: m.out(x - x.mean(0)), out=nn.Linear(shape[0], classes))


def _stash(model, inputs):
    earlier, model.last = model.last, inputs.detach().mean(0)
    return inputs + earlier


def _append(model, inputs):
    shifted = inputs + sum(model.seen["rows"])
    model.seen["rows"].append(inputs.detach().mean(0))
    return shifted


def _accumulate(model, inputs):
    shifted = inputs + model.sum
    model.sum.data.add_(inputs.detach().mean(0))
    return shifted


def _rebind(model, inputs):
    shifted = inputs + model.sum
    model.sum.data = model.sum.data + inputs.detach().mean(0)
    return shifted


_LEAKS = {
    "an outlier moves the batch": lambda: [Custom(lambda _, x: x + 9 * (x.abs().max() > 20))],
    "an outlier moves the batch, by control flow": lambda: [Custom(lambda _, x: x + 9 if x.abs().max() > 20 else x)],
    "attribute": lambda: [Custom(_stash, last=0)],
    "nested list": lambda: [Custom(_append, seen={"rows": []})],
    "buffer": lambda: [Custom(_accumulate, sum=nn.Buffer(torch.zeros(6)))],
    "weight": lambda: [Custom(_accumulate, sum=weight(6))],
    "rebound weight": lambda: [Custom(_rebind, sum=weight(6))],
    "index error": lambda: [Custom(lambda _, x: x.abs().long()), nn.Embedding(20, 2)],
}
LEAKY = {name: around(body) for name, body in _LEAKS.items()}
"""In each, a patient with values over 20 would change the answers for the others, or crash the step."""
