"""A detector's post-processing, in the one native call."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.export import Dim

import rushlight
from rushlight.compiler.frontend.libraries.bounds import checking_regions
from tests.compiler.graphs import Net
from tests.harness import Function, assert_matches, compile_and_load
from tests.pipelines import vision_operators
from tests.pipelines.sources import check, on_every_backend, on_native, on_reference

pytestmark = pytest.mark.filterwarnings("ignore:.*create_unbacked_symint")
ops = torch.ops.torchvision
COUNT = {0: Dim("count")}


@pytest.fixture(scope="module", autouse=True)
def operators():
    with vision_operators.defined():
        yield


def boxes(count, extent=20):
    corners = torch.rand(count, 2) * extent - 2
    return torch.cat([corners, corners + torch.rand(count, 2) * extent / 2 + 1], 1)


def regions(count):
    return torch.cat([torch.randint(2, (count, 1)), boxes(count)], 1)


def suppress(boxes, scores):
    return boxes[ops.nms(boxes, scores, 0.4)]


@on_every_backend
def test_suppression_of_any_number_of_boxes(backend):
    calls = [(boxes(count), torch.rand(count)) for count in (60, 0, 1, 2, 200)]
    tied = boxes(100, 8).round(), torch.rand(100).round(decimals=1)
    at_threshold = torch.tensor([[0.0, 0, 5, 1], [0, 0, 2, 1]]), torch.tensor([0.9, 0.8])
    shapes = ((COUNT, COUNT),)
    check(Function(suppress), *calls, tied, at_threshold, backend=backend, shapes=shapes)


@pytest.mark.parametrize("count", [0, 1])
def test_suppression_of_a_fixed_few(count):
    check(Function(suppress), (boxes(count), torch.rand(count)), backend="reference")


def test_the_self_check_leaves_out_boxes_on_which_implementations_differ():
    def merging_empty_boxes(dets, scores, threshold):
        kept = vision_operators.nms(dets, scores, threshold)
        is_empty = (dets[kept, 2:] <= dets[kept, :2]).any(1)
        return kept[~is_empty | (is_empty.cumsum(0) == 1)]

    with torch.library._scoped_library("torchvision", "IMPL") as library:
        library.impl("nms", merging_empty_boxes, "CPU", allow_override=True)
        calls = [(boxes(count), torch.rand(count)) for count in (30, 1)]
        check(Function(suppress), *calls, backend="reference", shapes=((COUNT, COUNT),))


def batched_nms(boxes, scores, idxs, iou_threshold):
    """Like torchvision's, it asks how many boxes there are."""
    if boxes.numel() == 0:
        return torch.zeros(0, dtype=torch.int64)
    members = [(idxs == label).nonzero()[:, 0] for label in idxs.unique()]
    kept = torch.cat([own[ops.nms(boxes[own], scores[own], iou_threshold)] for own in members])
    return kept[scores[kept].argsort(descending=True)]


class Detect(nn.Module):
    def forward(self, boxes, logits):
        scores, labels = logits.sigmoid().max(1)
        boxes, labels, scores = (each[scores > 0.6] for each in (boxes, labels, scores))
        scores, best = scores.topk(min(1500, len(scores)))
        kept = batched_nms(boxes[best].clamp(0, 18), scores, labels[best], 0.5)[:100]
        return boxes[best[kept]], scores[kept], labels[best[kept]]


@on_native
def test_a_threshold_the_best_few_and_suppression_by_class(backend, monkeypatch):
    library = SimpleNamespace(batched_nms=batched_nms)
    monkeypatch.setitem(sys.modules, "torchvision.ops.boxes", library)
    logits = [torch.randperm(3 * n).view(n, 3) / n - 1.5 for n in (60, 1, 3000)]
    calls = [(boxes(len(each)), each) for each in (*logits, -torch.ones(9, 3))]
    check(Detect(), *calls, backend=backend, shapes=(COUNT, COUNT))


@on_native
def test_regions_are_aligned(backend):
    def pool(x, rois):
        return [
            ops.roi_align(x, rois, 0.5, 2, 3, 2, False),
            ops.roi_align(x, rois, 0.5, 2, 3, -1, True),
        ]

    calls = [(torch.randn(2, 12, 9, 7), regions(count)) for count in (4, 0, 1, 12)]
    check(Function(pool), *calls, backend=backend, shapes=((None, COUNT),))


@on_reference
@pytest.mark.large
def test_regions_are_pooled_and_position_sensitive(backend, tmp_path):
    def pool(x, rois):
        return [
            ops.ps_roi_align(x, rois, 0.5, 2, 3, 1)[0],
            ops.roi_pool(x, rois, 0.5, 2, 2)[0],
            ops.ps_roi_pool(x, rois, 0.5, 2, 2)[0],
        ]

    check(
        Function(pool), (torch.randn(2, 12, 9, 7), regions(12)), backend=backend, archive=tmp_path
    )


@on_reference
def test_deformable_convolution(backend):
    def deform(net, x):
        offset, mask = net.shifts(x).split([24, 12], 1)
        geometry = 2, 1, 1, 0, 1, 2, 3, 2
        parameters = net.filters.weight, offset * 4, mask.sigmoid(), net.filters.bias
        return ops.deform_conv2d(x, *parameters, *geometry, True)

    shifts, filters = nn.Conv2d(6, 36, (3, 2), (2, 1), (1, 0), (1, 2)), nn.Conv2d(2, 3, (3, 2))
    check(Net(deform, shifts=shifts, filters=filters), (torch.randn(2, 6, 5, 4),), backend=backend)


def test_a_region_in_no_image_is_kept_from_torchvisions_kernel_while_compiling():
    def pool(x, rois):
        return ops.roi_align(x, rois, 1.0, 1, 1, 1, False)

    x, rois = torch.randn(2, 1, 4, 4), regions(3)
    with pytest.raises(rushlight.ExecutionError, match="out of range"):
        compile_and_load(pool, (x, rois), backend="reference")(x, rois + 2)
    with pytest.raises(rushlight.CompileError, match="none of its images"):
        rushlight.compile(Function(pool).eval(), (x, rois + 2), backends="reference")
    with checking_regions(), checking_regions(), pytest.raises(IndexError, match="none of its"):
        pool(x[..., :0], rois)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    assert not has_kernel("torchvision::roi_align", "BackendSelect")


def test_a_program_that_assumed_two_boxes_says_so():
    example = boxes(60), torch.rand(60)
    program = torch.export.export(Function(suppress), example)
    with pytest.warns(rushlight.CompileWarning, match="at least 2 boxes"):
        model = compile_and_load(program, backend="reference", check=True)
    assert_matches(model(*example), suppress(*example))
    with pytest.raises(rushlight.ExecutionError, match="expected 2 <="):
        model(boxes(1).expand(60, 4), example[1])


@pytest.mark.large
def test_a_saved_program_compiles_where_its_libraries_are_not_imported(tmp_path):
    import torch.ao.quantization.fx._decomposed

    def detect(boxes, steps):
        real = torch.ops.quantized_decomposed.dequantize_per_tensor
        return suppress(boxes, real(steps, 0.1, 3, -128, 127, torch.int8))

    example = boxes(60), torch.randperm(60).to(torch.int8)
    torch.export.save(torch.export.export(Function(detect), example), tmp_path / "model.pt2")
    script = "import rushlight; rushlight.compile('model.pt2', backends='reference').save('model')"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert_matches(rushlight.load(tmp_path / "model")(*example), detect(*example))
