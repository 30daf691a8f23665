"""TorchScript's operators, through files that this PyTorch writes."""

import copy
import random
import warnings

import pytest
import torch
from torch import nn
from torch.utils import _pytree

import rushlight
from rushlight.mobile.ops import find, schemas
from rushlight.mobile.ops.table import SCRIPT_OPERATORS
from rushlight.reference.ops import OPERATORS
from tests.conformance.entries import Batch, choose_samples, entries
from tests.conformance.exclusions import SET_ASIDE
from tests.conformance.verdicts import compare_results
from tests.harness import assert_matches, large, to_numpy
from tests.ptl.files import from_source, saved
from tests.ptl.refusals import NOT_TRACEABLE, REFUSALS

LINE, IMAGE, VOLUME, STEPS = (2, 4, 9), (2, 4, 7, 8), (2, 4, 5, 6, 7), (5, 2, 8)
RIGHT = "every answer is PyTorch's"


class SelfAttention(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, **options)

    def forward(self, x):
        return self.attention(x, x, x)[0]


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 3, bidirectional=True)

    def forward(self, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, torch.tensor([2, 4]), enforce_sorted=False)
        outputs, (_, memory) = self.lstm(packed)
        return nn.utils.rnn.pad_packed_sequence(outputs)[0], memory


class PaddedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, x):
        padding = torch.arange(x.size(1)) > torch.arange(x.size(0))[:, None]
        return self.encoder(x, src_key_padding_mask=padding)


class Antialiased(nn.Module):
    def forward(self, x):
        small = nn.functional.interpolate(x, (3, 5), mode="bilinear", antialias=True)
        return small, nn.functional.interpolate(x, (9, 5), mode="bicubic", antialias=True)


LAYERS = [
    *((layer(), IMAGE) for layer in (nn.ReLU6, nn.SELU, nn.CELU, nn.SiLU, nn.Mish, nn.GELU)),
    *((layer(), IMAGE) for layer in (nn.Hardswish, nn.Hardsigmoid, nn.Softplus, nn.Softsign)),
    *((layer(), IMAGE) for layer in (nn.LogSigmoid, nn.Hardshrink, nn.Softshrink, nn.Tanhshrink)),
    *((layer(), IMAGE) for layer in (nn.GLU, nn.RReLU, nn.Softmax2d, nn.Dropout2d, nn.Flatten)),
    *((layer(4), IMAGE) for layer in (nn.PReLU, nn.BatchNorm2d, nn.InstanceNorm2d)),
    *((layer(2), IMAGE) for layer in (nn.LocalResponseNorm, nn.PixelShuffle, nn.ChannelShuffle)),
    (nn.Sequential(nn.Threshold(0.1, 2.0), nn.ELU(inplace=True), nn.LeakyReLU(inplace=True)), LINE),
    (nn.Sequential(nn.GroupNorm(2, 4), nn.LayerNorm(8), nn.RMSNorm(8), nn.LogSoftmax(1)), IMAGE),
    (nn.Sequential(nn.Unfold(3, padding=1), nn.Fold((7, 8), 3, padding=1)), IMAGE),
    (nn.Conv2d(4, 2, 4, padding="same"), IMAGE),
    (nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"), IMAGE),
    *(
        (getattr(nn, f"{name}{rank}d")(*arguments), shape)
        for rank, shape in enumerate((LINE, IMAGE, VOLUME), start=1)
        for name, arguments in {
            **dict.fromkeys(("Conv", "ConvTranspose"), (4, 2, 3, 2)),
            **dict.fromkeys(("MaxPool", "AvgPool"), (3, 2, 1)),
            **dict.fromkeys(("AdaptiveMaxPool", "AdaptiveAvgPool"), (3,)),
            **dict.fromkeys(("ReflectionPad", "ReplicationPad"), (2,)),
            "ConstantPad": (1, 0.5),
            "LPPool": (2, 2),
        }.items()
    ),
    *(
        (nn.Upsample(**size, mode=mode), shape)
        for size in ({"size": 11}, {"scale_factor": 1.7})
        for mode, shape in {
            "linear": LINE,
            "bilinear": IMAGE,
            "trilinear": VOLUME,
            "bicubic": IMAGE,
            "nearest": IMAGE,
            "area": IMAGE,
        }.items()
    ),
    (nn.UpsamplingBilinear2d(scale_factor=2), IMAGE),
    (nn.LSTM(8, 6, 2, bidirectional=True, proj_size=3), STEPS),
    (nn.GRU(8, 6, 2, bias=False, batch_first=True), STEPS),
    (nn.RNN(8, 6, nonlinearity="relu"), STEPS),
    *((cell(8, 3), (2, 8)) for cell in (nn.LSTMCell, nn.GRUCell, nn.RNNCell)),
    (SelfAttention(), STEPS),
    (SelfAttention(batch_first=True), STEPS),
    (nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True), STEPS),
    (Packed(), STEPS),
    (Antialiased(), IMAGE),
]

PROGRAMS = {
    "aliasing": """
        y = x.clone()
        y.t()[0].add_(1)
        y.view(-1)[1::2].mul_(y[0, 0].item())
        y.chunk(2, 1)[1].zero_()
        y[y > 2] = -1.0
        y.contiguous().to(torch.float32).unsqueeze_(0).clamp_(max=1.5)
        return y
    """,
    "integers": "return [-7 // 2, -7 % x.size(0), int(-7 / 2), max(x.size()), abs(-x.dim()) << 2]",
    "lists": """
        items = [n * n for n in range(x.size(1), 0, -1)]
        items.sort()
        items.insert(1, items.pop())
        return items[::2] + [len(items)], 9 in items, (items[0], items[-1])[1]
    """,
    "dicts": """
        table = {"a": x, "b": -x}
        table["c"] = table.get("d", x * 2)
        return [key + "!" for key in table.keys()], table["c"]
    """,
    "edits": """
        items, table = [3, 1, 2, 1], {"a": 1, "b": 2, "c": 3}
        items.extend(x.size())
        items.remove(1)
        del items[0], table["b"]
        items.reverse()
        items.sort(reverse=True)
        first = table.popitem()
        table.clear()
        return items, items.count(4), items != x.size(), first, len(table)
    """,
    "pairs": """
        text, half = str(x.size(0)) + ",b,c", x.size(0) / 2
        return text.partition(","), text.rpartition(","), divmod(half, -2), torch.frexp(half)
    """,
    "text": 'return "{} of {}".format(x.size(0), x.shape).upper().split(" "), "a,b".find(",")',
    "integer tensors": """
        n = (x * 9).to(torch.int32)
        spaced = torch.linspace(4.3, 0.9, 50, dtype=3), torch.logspace(0.5, 3, 4, 2.5, dtype=3)
        sums = torch.einsum("ij->i", [n]), torch.einsum("ij->ji", [n]), (n > 0).square()
        return spaced, sums, torch.ops.aten.relu6(n), torch.pairwise_distance(n, n.flip(0))
    """,
    "broadcast product": "return torch.ops.aten.tensordot(x[:1], x, [0], [0])",
}


@pytest.mark.parametrize("is_traced", [False, True], ids=["scripted", "traced"])
@pytest.mark.parametrize(("layer", "shape"), LAYERS, ids=lambda x: type(x).__name__)
def test_a_layer(layer, shape, is_traced):
    # A script of a recurrent layer has no `forward` of its own.
    x, layer = torch.randn(shape), nn.Sequential(copy.deepcopy(layer))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # A new layer's biases, scales and statistics are 0 or 1, which would hide their loss.
        for tensor in layer.state_dict().values():
            if tensor.ndim == 1:
                tensor.uniform_(0.5, 1.5)
        model = rushlight.load(saved(layer, x) if is_traced else saved(layer))
        assert_matches(model(x), layer(x))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_an_encoder_that_nests_its_padded_input():
    test_a_layer(PaddedEncoder(), STEPS, is_traced=False)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program(name):
    x, body = torch.randn(3, 4), PROGRAMS[name].strip()
    source = f"def forward(self, x):\n        {body}\n"
    expected = torch.jit.CompilationUnit(source).forward(x, x)
    assert_matches(rushlight.load(from_source(source))(x), expected)


def test_bytes_are_resized_only_by_choosing_the_nearest():
    """PyTorch weighs them in a fixed-point arithmetic of its own."""
    x = torch.randint(256, IMAGE, dtype=torch.uint8)
    nearest, linear = (nn.Upsample(5, mode=mode) for mode in ("nearest", "bilinear"))
    assert_matches(rushlight.load(saved(nearest, x))(x), nearest(x))
    with pytest.raises(rushlight.ExecutionError, match="linear resizing of uint8"):
        rushlight.load(saved(linear, x))(x)


def test_counts_of_arguments_and_results_are_those_of_the_schemas():
    theirs = {
        f"{schema.name}.{schema.overload_name}".rstrip("."): schema
        for schema in torch._C._jit_get_all_schemas()
    }
    ours, wrong = set(filter(find, {*OPERATORS, *SCRIPT_OPERATORS})), {}
    # PyTorch no longer has the operators of XNNPACK's layers. The fixtures run those.
    assert {name for name in ours - theirs.keys() if not name.startswith("prepacked::")} == set()
    for name in ours & theirs.keys():
        arity, schema = schemas.arity(name), theirs[name]
        counts = len(schema.arguments), len(schema.returns)
        if "..." not in str(schema) and counts != arity[:2]:
            wrong[name] = (arity, str(schema))
    assert wrong == {}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [20, large(None, id="all")])
def test_traces_of_opinfo_samples_are_right_or_listed_as_refused(count):
    names = sorted(entries("float32"))
    names = random.Random(0).sample(sorted({*names} - {*SET_ASIDE}), count) if count else names
    outcomes = {name: _outcome(name) for name in names}
    assert {n: said for n, said in outcomes.items() if REFUSALS.get(n, RIGHT) not in said} == {}


def _outcome(name):
    """Anything but the right answers or a deliberate refusal escapes, or is on no list."""
    batch = Batch(choose_samples(name, "float32", 8, 0))
    try:
        expected = batch(batch.inputs())
        data = saved(_Flat(batch), *_pytree.tree_leaves(batch.inputs()), torch.ones(1))
    except (AssertionError, RuntimeError) as error:
        return f"{NOT_TRACEABLE}: {error}"
    try:
        actual = rushlight.load(data)(*to_numpy(_pytree.tree_leaves(batch.inputs())), [1.0])
        compare_results(name, batch.samples, actual, expected)
    except (AssertionError, rushlight.RushlightError) as error:
        return str(error)
    return RIGHT


class _Flat(nn.Module):
    def __init__(self, batch):
        super().__init__()
        self.batch, self.structure = batch, _pytree.tree_structure(batch.inputs())

    def forward(self, *tensors):
        return tuple(map(tuple, self.batch(_pytree.tree_unflatten(tensors[:-1], self.structure))))
