"""A model runs at every size that was declared, or is refused when it is compiled."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import rushlight
from rushlight.compiler import emitter
from tests.harness import BACKENDS, PARTIAL_BACKENDS, check_against_eager, compile_program, large
from tests.xnnpack.sizes import taking_any_size

randn = torch.randn
IMAGE = ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
EVERY_BACKEND = [*BACKENDS, *(f"{first}+native" for first in PARTIAL_BACKENDS)]
MIXED_IF_LARGE = [x if x in BACKENDS else large(x) for x in EVERY_BACKEND]


@pytest.fixture(autouse=True)
def xnnpack_takes_what_it_can():
    with taking_any_size():
        yield


def images(*sizes):
    return [(randn(1, 2, *size),) for size in sizes]


def attend_in_windows(x, pads_always=True):
    batch, channels, height, width = x.shape
    below, right = (4 - height % 4) % 4, -width % 4
    if pads_always or below or right:
        x = F.pad(x, (0, right, 0, below), mode="reflect")
    rows, columns = x.shape[2] // 4, x.shape[3] // 4
    x = x.roll((-2, -2), (2, 3)).view(batch, channels, rows, 4, columns, 4)
    x = x.permute(0, 2, 4, 3, 5, 1).reshape(-1, 16, channels)
    x = ((x @ x.transpose(1, 2)).softmax(-1) @ x).view(batch, rows, columns, 4, 4, channels)
    x = x.permute(0, 5, 1, 3, 2, 4).reshape(batch, channels, 4 * rows, 4 * columns)
    return x.roll((2, 2), (2, 3))[:, :, :height, :width]


@pytest.mark.slow
@pytest.mark.parametrize("backend", EVERY_BACKEND, indirect=True)
def test_windows_fit_any_image(backend):
    calls = images((13, 18), (16, 12), (16, 13), (5, 8), (4, 4), (3, 21))
    shapes = ({2: Dim("height", min=1, max=99), 3: Dim("width")},)
    check_against_eager(attend_in_windows, *calls, backend=backend, dynamic_shapes=shapes)


@pytest.mark.slow
def test_an_example_that_needs_no_padding_serves_those_that_do():
    shapes = ({2: Dim("height", min=4, max=64), 3: Dim("width", min=4, max=64)},)
    calls = images((16, 12), (13, 18), (8, 7), (7, 8), (4, 4), (64, 63))
    check_against_eager(
        lambda x: attend_in_windows(x, False), *calls, backend="reference", dynamic_shapes=shapes
    )


@pytest.mark.slow
@pytest.mark.parametrize("backend", MIXED_IF_LARGE, indirect=True)
def test_a_size_that_is_a_fraction_of_another(backend):
    def shrink(x):
        return [F.interpolate(x, scale_factor=0.7, mode=mode) for mode in ("bilinear", "bicubic")]

    # Floating point makes 0.7 * 10 exactly 7, but 0.7 * 90 less than 63.
    calls = images((13, 18), (10, 90), (2, 3))
    check_against_eager(shrink, *calls, backend=backend, dynamic_shapes=IMAGE)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_factor_that_rounding_undoes(backend):
    def zoom(x):
        return (
            F.interpolate(x, scale_factor=(1.05, 2.05)),
            F.interpolate(x, scale_factor=1.05, mode="nearest-exact"),
            F.interpolate(x, scale_factor=1.05, mode="bilinear", antialias=True),
            F.interpolate(x[0], scale_factor=1.05, mode="linear"),
            F.interpolate(x[0], scale_factor=2, mode="linear"),
            F.interpolate(x, size=(5, 7), mode="nearest-exact"),
        )

    calls = images((30, 21), (13, 18), (10, 70), (25, 4))
    check_against_eager(zoom, *calls, backend=backend, dynamic_shapes=IMAGE)


@pytest.mark.slow
@pytest.mark.parametrize("backend", EVERY_BACKEND, indirect=True)
def test_operators_that_would_fix_a_size(backend):
    edges = torch.linspace(-1, 1, 5)

    def operators(x):
        return (
            F.max_pool1d(x[None], 3, 2, 1),
            F.avg_pool1d(x[None], 2, 2, 1, ceil_mode=True),
            F.max_pool1d(x[None], 3, 3, 1, ceil_mode=True),
            torch.bucketize(x, edges),
            torch.searchsorted(edges, x, right=True),
            torch.isin(x.long(), torch.tensor([-1, 0])),
            torch.kron(x, edges),
            x.tensor_split(2),
            x[-6:] + x[:6],
        )

    calls = [(randn(n),) for n in (9, 2, 4, 12, 301)]
    check_against_eager(operators, *calls, backend=backend, dynamic_shapes=({0: Dim("n")},))


@pytest.mark.slow
@pytest.mark.parametrize("backend", MIXED_IF_LARGE, indirect=True)
def test_a_grid_that_is_sized_by_the_input(backend):
    def warp(x):
        axes = (torch.linspace(-1, 1, size) for size in x.shape[2:])
        base = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
        return F.grid_sample(x, base + 0.1 * x.permute(0, 2, 3, 1), align_corners=True)

    calls = images((6, 7), (9, 4), (1, 5), (2, 1))
    check_against_eager(warp, *calls, backend=backend, dynamic_shapes=IMAGE)


@pytest.mark.parametrize("backend", BACKENDS)
def test_other_constants_that_are_sized_by_the_input(backend):
    def constants(x):
        n, theta = x.shape[0], torch.tensor([[[1, 0.1, 0], [0.3, 1, 0.2]]])
        return (
            torch.linspace(0, n - 1, 4),
            torch.linspace(0, 9, n, dtype=torch.int64),
            torch.logspace(-1, 1, n, base=3),
            torch.hann_window(n),
            torch.hamming_window(n, False, 0.6, 0.4),
            torch.blackman_window(n),
            torch.bartlett_window(n),
            torch.kaiser_window(n, True, 5.0),
            torch.fft.fftfreq(n, 0.5),
            torch.fft.rfftfreq(n),
            F.affine_grid(theta, (1, 1, 3, n), align_corners=False),
            F.affine_grid(theta, (1, 1, n, 2), align_corners=True),
            F.one_hot(x.argmax(), n),
        )

    calls = [(randn(n),) for n in (6, 1, 2, 9)]
    check_against_eager(constants, *calls, backend=backend, dynamic_shapes=({0: Dim("n", min=1)},))


def test_pythons_own_arithmetic_keeps_a_size_dynamic():
    def resize(x):
        height, width = x.shape[2:]
        return F.interpolate(x, size=(int(height * 0.7), min(height, width)), mode="bilinear")

    calls = images((13, 18), (30, 7), (9, 9), (90, 2))
    check_against_eager(resize, *calls, backend="reference", dynamic_shapes=IMAGE)
    assert "int" not in globals()


@pytest.mark.parametrize(
    ("function", "dim", "sizes"),
    [
        (lambda x: x + 1 if x.shape[0] <= 10 else x, Dim.DYNAMIC, "args_0_0 <= 10"),
        (lambda x: x + 1 if x.shape[0] % 4 == 0 else x, Dim("n", max=64), r"\(n % 4\) == 0"),
        (lambda x: x * 100 if x.shape[0] == 1 else x * 2, Dim("n", min=1, max=9), "2 <= n <= 9"),
        (lambda x: x + torch.ones(16)[: x.shape[0]], Dim("n", min=2, max=64), "2 <= n <= 16"),
        (lambda x: x.split(3), Dim.DYNAMIC, "7 <= args_0_0 <= 9|== 3"),
    ],
)
def test_a_range_that_cannot_be_kept_is_refused_with_the_one_that_can(function, dim, sizes):
    with pytest.raises(rushlight.CompileError, match=f"could take the sizes with .*({sizes})"):
        compile_program(function, (randn(8),), backend="reference", dynamic_shapes=({0: dim},))


def test_sizes_that_eager_rejects_are_no_reason_to_refuse():
    calls = [(randn(n),) for n in (8, 4, 12)]
    shapes = ({0: Dim.DYNAMIC},)
    check_against_eager(lambda x: x.view(-1, 4), *calls, backend="reference", dynamic_shapes=shapes)


def test_a_file_that_would_not_load_is_never_made(monkeypatch):
    monkeypatch.setattr(emitter, "to_size", lambda dim: "unknown")
    with pytest.raises(rushlight.CompileError, match="would not load"):
        compile_program(torch.sin, (randn(3),), backend="reference")
