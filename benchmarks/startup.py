"""From process start to the first result, and peak memory, from Python and C, and ONNX Runtime.

python -m benchmarks.startup [MODEL...]
"""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import rushlight
from benchmarks.engines import load_portable, onnx_file
from benchmarks.models import MODELS

ROUNDS = 7
_BEFORE = "import os, sys, numpy; inputs = dict(numpy.load(sys.argv[2])); "
_AFTER = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], flush=True)"
_PROGRAMS = {
    "rushlight": "import rushlight; rushlight.load(sys.argv[1], threads=2)(**inputs)",
    "portable": "import rushlight; "
    "rushlight.load(sys.argv[1], threads=2, allow_native=False, strict=True)(**inputs)",
    "onnxruntime": "os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import onnxruntime as peer; "
    "options = peer.SessionOptions(); options.intra_op_num_threads = 2; "
    "model = peer.InferenceSession(sys.argv[1], options); model.run(None, inputs)",
}


def first_line(command: list[str | Path]) -> tuple[float, str]:
    """The milliseconds until it appears, and its text."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        line = process.stdout.readline()
        return 1e3 * (time.perf_counter() - start), line


def measure(name: str, folder: Path, sdk: Path) -> None:
    workload = MODELS[name]()
    program = rushlight.compile(workload.module, kwargs=workload.inputs, check=False)
    program.save(path := folder / "model.rush")
    load_portable(path, threads=1).close()
    program.bundle(folder)
    np.savez(folder / "inputs.npz", **workload.arrays)
    for key, array in workload.arrays.items():
        np.save(folder / key, array)
    files = {"rushlight": path, "portable": path, "onnxruntime": onnx_file(name, workload)}
    commands: dict[str, list[str | Path]] = {
        engine: [
            sys.executable,
            "-c",
            _BEFORE + text + _AFTER,
            files[engine],
            folder / "inputs.npz",
        ]
        for engine, text in _PROGRAMS.items()
    }
    order = (spec.name for spec in program.file.methods[0].signature.inputs)
    words: list[str | Path] = [*(folder / f"{key}.npy" for key in order), "--threads", "2"]
    runner = [folder / "model-run", *words]
    commands["bundle"] = runner
    commands["sdk"] = [sdk / "bin/rushlight-run", path, *words, "--allow-native", "--strict"]
    rounds = [{engine: first_line(x) for engine, x in commands.items()} for _ in range(ROUNDS)]
    cells = [name]
    for engine in commands:
        cells.append(f"{statistics.median(each[engine][0] for each in rounds):.0f} ms")
        cells[-1] += f", {int(rounds[-1][engine][1]) / 1024:.0f} MiB" if engine in files else ""

    model, steady = rushlight.load(path, threads=2), []
    for _ in range(ROUNDS):
        in_c = float(first_line([*runner, "--time", "9"])[1].split()[-2])
        seconds = timeit.repeat(lambda: model(**workload.arrays), number=1, repeat=10)[1:]
        steady.append((in_c, 1e3 * statistics.median(seconds)))
    cells += [f"{statistics.median(column):.1f} ms" for column in zip(*steady, strict=True)]
    cells.append(f"{(folder / 'libmodel.so').stat().st_size / 1e3:.0f} kB")
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    # pip has done this for the peer, but does not for an editable install.
    compileall.compile_dir(Path(rushlight.__file__).parent, quiet=1)
    starts = "Rushlight | Portable | ONNX Runtime | Bundle | rushlight-run"
    print(f"| Model | {starts} | Steady, C | Steady, Python | Library |")
    with tempfile.TemporaryDirectory() as kit:
        building = [sys.executable, "-m", "rushlight", "sdk", "-o", kit]
        subprocess.run(building, stdout=subprocess.DEVNULL, check=True)
        for model_name in sys.argv[1:] or MODELS:
            with tempfile.TemporaryDirectory() as temporary:
                measure(model_name, Path(temporary), Path(kit))
