"""Compiles a checkpoint with its task, and holds a result to the pipeline's."""

import warnings

import rushlight
from rushlight.compiler.frontend.huggingface.agreement import difference
from rushlight.format.bytecode import numpy_operators


def compiled(folder, **options):
    """The loaded model, which is saved as FOLDER.rush. A refusal, or any warning, is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", rushlight.CompileWarning)
        program = rushlight.compile(f"hf:{folder}", **{"backends": "portable", **options})
    assert not numpy_operators(program.file)
    program.save(path := f"{folder}.rush")
    return rushlight.load(path)


def assert_agrees(ours, theirs):
    """The same keys, labels and words, scores within 1e-3, and boxes within a pixel."""
    assert difference(ours, theirs) is None
