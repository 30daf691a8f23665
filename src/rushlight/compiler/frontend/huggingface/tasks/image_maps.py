"""Plans the tasks that answer for each pixel: segmentation and depth."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.export import Dim
from transformers.models.auto import modeling_auto as kinds

from rushlight.compiler.frontend.huggingface.agreement import SCORE_TOLERANCE, difference
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.vision.maps import (
    BestLabels,
    BestLabelsOfQueries,
    DepthMaps,
    Segments,
)
from rushlight.compiler.frontend.huggingface.vision.planning import (
    image_plan,
    labels_of,
    noise,
    sees,
)
from rushlight.tasks.base import FINISH
from rushlight.tasks.vision.tasks import FINISH_SEMANTIC, Depth, QuerySegmentation, Segmentation

_SIZE, _FREE_SIZE = (9, 13), (Dim.DYNAMIC, Dim.DYNAMIC)
_COMMON_SIZES = (None, (384, 384))
_LENIENT = {"threshold": 0.0, "mask_threshold": 0.01, "overlap_mask_area_threshold": 0.0}
"""So that a probe has segments, whatever it shows."""
_MASK_FORMERS = (
    kinds.MODEL_FOR_INSTANCE_SEGMENTATION_MAPPING_NAMES,
    kinds.MODEL_FOR_UNIVERSAL_SEGMENTATION_MAPPING_NAMES,
)
_DETECTORS = kinds.MODEL_FOR_IMAGE_SEGMENTATION_MAPPING_NAMES


@builds("image-segmentation", sees(kinds.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES))
def by_pixel(subject: Subject) -> Plan:
    labels = labels_of(subject)
    example, shapes = (noise(1, len(labels), 4, 5), *_SIZE), (_free(2, 3), *_FREE_SIZE)
    finish = AddedMethod(FINISH, BestLabels(), example, shapes)
    return image_plan(subject, Segmentation(labels), finish, difference=difference_of_regions)


@builds("image-segmentation/queries", sees(_DETECTORS, *_MASK_FORMERS))
def by_query(subject: Subject) -> Plan:
    names = ["class_queries_logits", "masks_queries_logits"]
    names = ["logits", "pred_masks"] if subject.is_saved_as(_DETECTORS) else names
    example = noise(1, 6, 3), noise(1, 6, 4, 5), *_SIZE
    outputs = SimpleNamespace(**dict(zip(names, example, strict=False)))
    processor, thresholds = subject.checkpoint.image_processor, torch.tensor([*_LENIENT.values()])

    def by_processor(subtask: str, **options: float) -> Any:
        finish = getattr(processor, f"post_process_{subtask}_segmentation")
        return finish(outputs, target_sizes=[_SIZE], **options)[0]

    classes = by_processor("semantic")
    fits = (x for x in _COMMON_SIZES if BestLabelsOfQueries(x)(*example).long().equal(classes))
    if not (sizes := [*fits]):
        raise UnfollowedError(f"{type(processor).__name__} makes masks in a way of its own.")
    panoptic, instance = (by_processor(kind, **_LENIENT) for kind in ("panoptic", "instance"))
    are_alike = panoptic["segments_info"] == instance["segments_info"]
    subtasks = ["panoptic", *["instance"] * are_alike, "semantic"]

    shapes = _free(1, 2), _free(1, 2, 3), *_FREE_SIZE
    return image_plan(
        subject,
        QuerySegmentation(labels_of(subject), names, subtasks),
        AddedMethod(FINISH, Segments(sizes[0]), (*example, thresholds), (*shapes, None)),
        AddedMethod(FINISH_SEMANTIC, BestLabelsOfQueries(sizes[0]), example, shapes),
        options=_LENIENT,
        difference=difference_of_regions,
    )


@builds("depth-estimation", sees(kinds.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES))
def depth(subject: Subject) -> Plan:
    finish = AddedMethod(FINISH, DepthMaps(), (noise(1, 4, 5), *_SIZE), (_free(1, 2), *_FREE_SIZE))
    return image_plan(subject, Depth(), finish, difference=difference_of_depths)


def _free(*axes: int) -> dict[int, object]:
    return dict.fromkeys(axes, Dim.AUTO)


def difference_of_regions(ours: Any, theirs: Any) -> str | None:
    """Where two regions nearly tie, rounding gives a pixel to either."""
    if problem := difference(*([each | {"mask": None} for each in x] for x in (ours, theirs))):
        return problem
    for mine, other in zip(ours, theirs, strict=True):
        if (share := np.mean(mine["mask"] != np.asarray(other["mask"]))) > SCORE_TOLERANCE:
            return f"the mask of {mine['label']} differs in {share:.1%} of the pixels"
    return None


def difference_of_depths(ours: Any, theirs: Any) -> str | None:
    """Shades are rounded down, so that the least difference can move one by a step.

    They span the depth's range, so a depth that is nearly flat has its rounding errors magnified.
    """
    if problem := difference(ours | {"depth": None}, theirs | {"depth": None}):
        return problem
    gap = np.abs(ours["depth"] - np.asarray(theirs["depth"], int)).max()
    depth = np.asarray(theirs["predicted_depth"], float)
    error = np.abs(ours["predicted_depth"] - depth).max()
    is_explained = (gap - 1) * np.ptp(depth) <= 4 * 255 * error  # of a pixel, and of both ends
    return None if is_explained else f"the picture of the depth is off by {gap} shades"
