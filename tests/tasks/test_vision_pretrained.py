import pytest
import transformers

import rushlight
from benchmarks.models import PHOTOGRAPH
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.models import load_model
from rushlight.tasks.image import read_image
from rushlight.tasks.predict import task_of
from tests.harness import save_and_load
from tests.needs import need_model
from tests.tasks.support import assert_agrees

pytestmark = pytest.mark.large


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("microsoft/resnet-50", {}),
        ("google/vit-base-patch16-224", {}),
        ("facebook/dinov2-small", {"pool": True}),
        ("facebook/detr-resnet-50", {}),
        ("google/siglip-base-patch16-224", {"candidate_labels": ["2 DOGS/wolves", "a cat"]}),
    ],
)
def test_a_cat_is_seen_as_the_pipeline_sees_it(name, options):
    need_model(name)
    model, checkpoint = save_and_load(rushlight.compile(f"hf:{name}")), Checkpoint(name)
    pipeline = transformers.pipeline(
        task_of(model).name,
        model=load_model(checkpoint, embeds=False),
        image_processor=checkpoint.image_processor,
        tokenizer=checkpoint.tokenizer,
    )
    cat = read_image(PHOTOGRAPH)
    for image in cat, cat.resize((3000, 4000)):
        ours, theirs = rushlight.predict(model, image, **options), pipeline(image, **options)
        assert_agrees(ours, theirs[0] if "pool" in options else theirs)
    if "pool" not in options:
        best = max(rushlight.predict(model, cat, **options), key=lambda each: each["score"])
        assert "cat" in best["label"]
