"""The public surface only grows. A line below may gain keyword-only options, but never changes."""

import inspect
import re
from pathlib import Path

import pytest
import typer.main

import rushlight
from rushlight.cli import app
from rushlight.compiler.passes.table import PASS_NAMES
from tests.needs import ROOT

API_PAGE = (ROOT / "docs" / "api.md").read_text()

SIGNATURES = {
    "compile": "(source, args=(), kwargs=None, *, dynamic_shapes=None, adapter=None, context=None, "
    "cache=None, task=None, processor=None, labels=None, "
    "backends=('native',), targets=('host',), quantize=None, calibration=None, keep_float=(), "
    "max_error=None, disable=(), check=True, name=None, version='1', vulkan_images=False, "
    "progress=None)",
    "generate": "(model, prompt, *, max_tokens=256, temperature=None, top_k=None, top_p=None, "
    "repetition_penalty=None, num_beams=None, seed=None, stop=(), raw=False, schema=None, "
    "speculate=True)",
    "Chat": "(model, system=None)",
    "Chat.say": "(self, text, **options)",
    "Chat.save": "(self, path)",
    "Chat.restore": "(model, path)",
    "predict": "(model, input, *, query=None, **options)",
    "Generation.__iter__": "(self)",
    "DeviceArray": "(array)",
    "DeviceArray.numpy": "(self)",
    "Program.bundle": "(self, folder, name='model')",
    "load": "(path_or_bytes, *, threads=None, kernels=None, allow_native=None, strict=False, "
    "max_memory=None, gpu='checked')",
    "inspect": "(path)",
    "register_op": "(name, function=None)",
    "COperator.get_state": "(self)",
    "COperator.set_state": "(self, state)",
    "COperator.close": "(self)",
    "Program.save": "(self, path, *, kernels=None)",
    "Model.__call__": "(self, /, *args, **kwargs)",
    "Model.run": "(self, method, /, *args, **kwargs)",
    "Model.cancel": "(self)",
    "Model.reset": "(self)",
    "Model.clone": "(self)",
    "Model.close": "(self)",
}
ERRORS = {
    "RushlightError": "Exception",
    "MissingDependencyError": "RushlightError",
    "CompileError": "RushlightError",
    "UnsupportedOperatorError": "CompileError",
    "MismatchError": "CompileError",
    "FileError": "RushlightError",
    "BackendError": "RushlightError",
    "InputError": "RushlightError",
    "ExecutionError": "RushlightError",
    "CancelledError": "ExecutionError",
    "StateError": "RushlightError",
    "CompileWarning": "UserWarning",
    "FallbackWarning": "UserWarning",
}
PASSES = """dropout-removal dead-code constant-folding linear-recognition pad-folding bias-fusion
    batch-norm-folding cache-windows common-subexpressions in-place-updates activation-fusion
    residual-fusion projection-merging layout loop-fusion zero-skipping vulkan-transfers
    integer-layers"""
BUILD = (
    "--input --shape --dynamic --context --cache --task --backend --target --quantize "
    "--calibration --keep-float --max-error --vulkan-images --disable --adapter"
)
LOAD = "--threads --kernels --strict --allow-native --no-native --max-memory --gpu"
FLAGS = {
    "compile": f"{BUILD} --output -o --kernels --no-check --name --model-version",
    "bundle": f"{BUILD} --output -o --no-check --name --model-version",
    "sdk": "--kernels --only --output --target -o",
    "demo": "--output --port -o",
    "compare": f"{BUILD} --method --tolerance --bisect --all",
    "run": f"{LOAD} --output -o --method --trace --query --json --whole",
    "generate": f"{LOAD} --max-tokens --temperature --top-k --top-p --repetition-penalty --seed "
    "--schema --num-beams --stop --raw --system --chat",
    "inspect": "--json --bytecode --html --profile",
    "bench": f"{LOAD} --runs --json --method",
    "profile": f"{LOAD} --runs --top --output -o --json --method",
    "upgrade": "--output -o --no-check",
    "doctor": "",
}
VARIABLES = {
    "RUSHLIGHT_CACHE_DIR",
    "RUSHLIGHT_CACHE_MB",
    "RUSHLIGHT_XNNPACK",
    "RUSHLIGHT_VULKAN_LIBRARY",
    "RUSHLIGHT_GLSLANG",
    "RUSHLIGHT_VULKAN_DEVICE",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    owner, _, member = name.partition(".")
    function = getattr(getattr(rushlight, owner), member) if member else getattr(rushlight, owner)
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    assert str(inspect.Signature(plain)) == SIGNATURES[name]


def test_names_and_errors():
    assert set(rushlight.__all__) == {name.partition(".")[0] for name in SIGNATURES} | set(ERRORS)
    assert {name: getattr(rushlight, name).__base__.__name__ for name in ERRORS} == ERRORS


def test_passes():
    assert sorted(PASS_NAMES) == sorted(PASSES.split())


def test_flags():
    commands = typer.main.get_command(app).commands
    flags = {
        name: sorted(flag for option in command.params for flag in option.opts if flag[0] == "-")
        for name, command in commands.items()
    }
    assert flags == {name: sorted(text.split()) for name, text in FLAGS.items()}


def test_variables():
    sources = (path.read_text() for path in Path(rushlight.__file__).parent.rglob("*.py"))
    quoted = re.compile(r'"(RUSHLIGHT_\w+)"')  # the core's constants have the same prefix
    assert {name for text in sources for name in quoted.findall(text)} == VARIABLES


def test_the_manual_lists_all_of_it():
    names = [*rushlight.__all__, *PASSES.split(), *VARIABLES]
    assert [
        name for name in names if not re.search(rf"(`|rushlight\.|-> ){name}\b", API_PAGE)
    ] == []
