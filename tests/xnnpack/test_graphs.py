"""A graph from a file is a stranger's, and XNNPACK believes what it is told."""

from dataclasses import replace

import numpy as np
import pytest

import rushlight
from rushlight.format import xnnpack
from rushlight.format.dtypes import FLOAT16, FLOAT32, INT32
from rushlight.format.layouts import Panels
from rushlight.format.packing import Grid
from rushlight.format.program import Weight
from rushlight.format.sizes import Formula
from rushlight.format.writer import to_bytes
from rushlight.format.xnnpack import Graph, Kind, Layer, Node, Settings, Value, encode
from tests.needs import need_backend
from tests.xnnpack.graphs import Odd, program_of

IMAGE, FILTER, BYTES = (1, 4, 4, 2), (3, 2, 1, 1), Grid(0.5, 0)
X, Y, W = Value(IMAGE), Value((1, 4, 4, 3)), Value(FILTER, 0)
WEIGHT = Weight("w", FILTER, np.ones(FILTER, FLOAT32))
SOUND = Graph((X, Y, W), (Node(Kind.CONVOLUTION, (0, 2), 1),), (0,), (1,))


@pytest.fixture(autouse=True)
def _library():
    need_backend("xnnpack")


def load(graph, weights=(WEIGHT,), **fields):
    return rushlight.load(to_bytes(program_of(graph, weights, **fields)), strict=True, threads=1)


def values(*listed):
    return replace(SOUND, values=listed)


def node(kind, *inputs, result=Y, other=W, **settings):
    listed = (X, result, other) if 2 in inputs else (X, result)
    return Graph(listed, (Node(kind, inputs, 1, Settings(**settings)),), (0,), (1,))


def convolution(**settings):
    return node(Kind.CONVOLUTION, 0, 2, **settings)


DAMAGED = [
    ("too few or too many dimensions", values(X, Y, Value((1,) * 7, 0))),
    ("a weight does not exist", values(X, Y, Value(FILTER, 1))),
    ("a weight does not fit", values(X, Y, Value((3, 2, 1, 2), 0))),
    ("a weight does not fit", values(X, Y, Value((-3, -2, 1, 1), 0))),
    ("axes do not list", values(X, Y, Value(FILTER, 0, (0, 1, 1, 2)))),
    ("cannot be worked out", values(X, Y, Value((3, "n", 1, 1), 0))),
    ("never read", values(X, Y, W, X)),
    ("does not exist", node(Kind.ADD, 0, 5)),
    ("before it is made", node(Kind.ADD, 0, 1)),
    ("a weight twice", node(Kind.CONVOLUTION, 0, 2, 2)),
    ("exactly once", replace(SOUND, inputs=(0, 1))),
    ("listed twice", replace(SOUND, outputs=(1, 1))),
    ("listed twice", replace(SOUND, outputs=(1, 0))),
    ("holds bytes", node(Kind.CONVERT, 0, result=replace(X, grid=BYTES))),
    ("convert has the wrong inputs", node(Kind.CONVERT, 0, result=X)),
    ("convolution_2d has the wrong inputs", node(Kind.CONVOLUTION, 0, 0)),
    ("convolution_2d has the wrong inputs", convolution(result=replace(Y, grid=BYTES))),
    ("abs has the wrong inputs", node(Kind.ABS, result=X)),
    ("abs has the wrong inputs", node(Kind.ABS, *[0] * 40, result=X)),
    ("no known kind", node(len(Kind), 0)),
    ("wrong length", convolution(stride=(1,))),
    ("wrong length", node(Kind.PAD, 0, before=(0,) * 7, after=(0,) * 7)),
    ("out of range", convolution(stride=(0, 1))),
    ("out of range", convolution(before=(0, 1 << 24))),
    ("out of range", convolution(groups=0)),
    ("range is empty", convolution(low=float("nan"))),
    ("do not agree", convolution(stride=(2, 1))),
    ("do not agree", convolution(groups=2)),
    ("do not agree", node(Kind.TRANSPOSED_CONVOLUTION, 0, 2)),
    ("do not agree", node(Kind.FULLY_CONNECTED, 0, 2, other=Value((2, 3), 0))),
    ("do not agree", node(Kind.ADD, 0, 2, result=X, other=Value((2, 3), 0))),
    ("do not agree", node(Kind.MAX_POOL, 0, result=X, kernel=(2, 2))),
    ("do not agree", node(Kind.PAD, 0, result=X)),
    *(("do not agree", node(kind, 0)) for kind in (Kind.RESHAPE, Kind.RESIZE, Kind.SOFTMAX)),
]


@pytest.mark.parametrize(("problem", "graph"), DAMAGED, ids=[problem for problem, _ in DAMAGED])
def test_a_damaged_graph_is_refused(problem, graph):
    with pytest.raises(rushlight.FileError, match=f"XNNPACK graph of .* is damaged: .*{problem}"):
        load(graph)


@pytest.mark.parametrize(
    ("problem", "state", "weights"),
    [
        ("it is no layer", Layer(Kind.ADD, Settings()), [WEIGHT]),
        ("it is no layer", Layer(Kind.CONVOLUTION, Settings()), [WEIGHT] * 3),
        ("do not agree", Layer(Kind.CONVOLUTION, Settings()), [WEIGHT] * 2),
        ("do not agree", Layer(Kind.FULLY_CONNECTED, Settings()), [WEIGHT]),
        ("do not agree", values(X, Value((1, 4, 5, 3)), W), [WEIGHT]),
        ("does not fit its handle", replace(SOUND, inputs=()), [WEIGHT]),
        ("does not fit", SOUND, [Weight("w", FILTER, np.ones(FILTER, INT32))]),
    ],
)
def test_a_payload_must_fit_its_handle(problem, state, weights):
    with pytest.raises(rushlight.FileError, match=problem):
        load(SOUND, weights, payload=encode(state))


def test_shapes_are_checked_again_at_each_size():
    clipped = Value((Formula("min", ("n", 2)), 4))
    model = load(Graph((Value(("n", 4)), clipped), node(Kind.ABS, 0).nodes, (0,), (1,)), n=(1, 9))
    np.testing.assert_array_equal(model(np.full((2, 4), -3, FLOAT32)), np.full((2, 4), 3))
    with pytest.raises(rushlight.FileError, match="do not agree"):
        model(np.ones((3, 4), FLOAT32))


def test_a_later_releases_graph_is_left_alone(monkeypatch):
    monkeypatch.setattr(xnnpack, "VERSION", xnnpack.VERSION + 1)
    with pytest.raises(rushlight.BackendError, match=r"graph has version 2.*Upgrade"):
        load(SOUND)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16])
@pytest.mark.parametrize("layout", [None, Panels(), Panels(2)])
def test_a_weight_arrives_whole_however_it_is_stored(dtype, layout):
    array = (np.random.randn(34, 3, 5) * 10.0 ** np.random.randint(-7, 4, (34, 3, 5))).astype(dtype)
    weight = Weight("w", array.shape, layout.pack(array) if layout else array, layout)
    shape = (5, 34, 3)
    listed = Value(shape), Value(shape), Value(shape, 0, (2, 0, 1))
    model = load(Graph(listed, node(Kind.ADD, 0, 2).nodes, (0,), (1,)), [weight])
    np.testing.assert_array_equal(model(np.zeros(shape, FLOAT32)), array.transpose(2, 0, 1))


def test_an_odd_graph_runs_or_is_left_to_its_fallback(xnnpack_library):
    ran = 0
    for odd in map(Odd, range(150)):
        try:
            model = load(odd.graph, odd.weights)
        except rushlight.BackendError:
            continue
        x = np.random.uniform(0.5, 1, odd.graph.values[0].shape).astype(FLOAT32)
        try:
            first = model(x)
        except rushlight.ExecutionError:  # it made a NaN, and has no steps
            continue
        np.testing.assert_array_equal(model(x), first)
        ran += model.region_calls["xnnpack"] == 2
    assert ran > 60
