"""`rushlight_predict` with no Python behind it, under the sanitisers."""

import json
import struct
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rushlight import InputError, Program
from rushlight.tasks.signatures import SIGNATURES
from tests.core.building import ADDRESSES, link, sanitized_tasks, shipped_core
from tests.core.sources import predictor_source

_QUICKLY = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=4"}
_ODD = None, True, False, -1, 0, 3, 2**31 - 1, 2**63 - 1, 0.5, "", "left", [], [0], ["", "B-"], {}


class Answer(NamedTuple):
    task: dict
    results: list
    warnings: list


@cache
def _built():
    """The folder lasts as long as the process."""
    folder = TemporaryDirectory()
    objects = [
        ADDRESSES.compile(predictor_source(), "-O0"),
        sanitized_tasks(),
        *shipped_core().values(),
    ]
    return folder, link(Path(folder.name, "predict"), objects, *ADDRESSES.flags)


def _with_one_field_odd(settings):
    """Each task in turn also meets these methods, which were made for another."""
    for key, usual in settings.items():
        is_nested = key in ("framing", "markers", "recipe")
        others = SIGNATURES if key == "task" else _with_one_field_odd(usual) if is_nested else ()
        yield from ({**settings, key: odd} for odd in (*_ODD, *others))


def _word_for(input, path):
    """A text, or float32 samples and their rate."""
    if isinstance(input, str | bytes):
        return input
    samples, rate = input
    path.write_bytes(struct.pack("2q", len(samples), rate) + samples.tobytes())
    return f"@{path}"


def _damaged_settings(assets):
    for name in assets.keys() & {"task.json", "text.json"}:
        settings = json.loads(bytes(assets[name]))
        for damaged in _with_one_field_odd(settings):
            yield f"{name}\n{json.dumps(damaged)}\n"
        yield f"{name}\n{json.dumps(settings)[:-1]}\n"


def predict_alone(model, inputs, how="plainly", **options):
    """See c/predict.c."""
    folder, program = _built()
    Program(model.program, "", []).save(path := Path(folder.name, "model.rush"))
    damage = "".join(_damaged_settings(model.program.assets)) if how == "harshly" else ""
    words = (_word_for(input, Path(folder.name, str(n))) for n, input in enumerate(inputs))
    command = program, how, path, json.dumps(options), *words
    ran = subprocess.run(command, input=damage.encode(), capture_output=True, env=_QUICKLY)
    assert ran.returncode == 0, ran.stderr.decode()
    if not ran.stdout.startswith(b"{"):
        raise InputError(ran.stdout.decode())
    return Answer(*map(json.loads, ran.stdout.splitlines()))
