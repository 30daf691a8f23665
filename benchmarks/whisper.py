"""Whisper from an MP3 file to its text, beside whisper.cpp and faster-whisper, and its memory.

    python -m benchmarks.whisper [--no-peers] [--sound FILE] [--minutes 1 10]

With no file it needs `espeak-ng`, which reads a minute of English.
"""

import argparse
import difflib
import io
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

import rushlight
from benchmarks.engines import BUILD
from benchmarks.generation import compiled
from benchmarks.models import PARAGRAPH
from benchmarks.timing import PAUSE_SECONDS

MODELS = ["openai/whisper-tiny", "openai/whisper-base"]
SCRIPT = (
    f"{PARAGRAPH} The best plants grew beside slow water, where the ground stayed wet all year. "
    "A good worker could cut several thousand in one day, and sell what the house did not need. "
    "When oil lamps became cheap, most people gave up the old way within a few years. "
    "Today the holders hang in museums, and visitors often ask what they were for. "
    "The answer is simple. They kept the dark away until it was time to sleep."
)
PEAK_MEMORY = """
import sys, rushlight
rushlight.predict(rushlight.load(sys.argv[1], allow_native=True), sys.argv[2])
print(open("/proc/self/status").read())
"""


def spoken(minutes: float) -> Path:
    """The script, over and over, as a stereo MP3 at 44.1 kHz."""
    if not (path := BUILD / f"speech-{minutes:g}.mp3").exists():
        wave = subprocess.check_output(
            ["espeak-ng", "-v", "en-us", "-s", "165", "--stdout", SCRIPT]
        )
        samples, rate = soundfile.read(io.BytesIO(wave), dtype="float32")
        doubled = np.fft.irfft(np.fft.rfft(samples), 2 * len(samples))
        stereo = np.resize(doubled, round(minutes * 60 * 2 * rate))[:, None] * [1.5, 1.0]
        with soundfile.SoundFile(path, "w", 2 * rate, channels=2) as file:
            for second in range(0, len(stereo), 2 * rate):
                file.write(stereo[second : second + 2 * rate])
    return path


def engines_for(
    source: str, threads: int, beams: int, has_peers: bool
) -> dict[str, Callable[[Path], str]]:
    model = rushlight.load(compiled(source, None), threads=threads, allow_native=True, strict=True)
    options = {"language": "en", "num_beams": beams, "return_timestamps": True}
    engines = {"Rushlight": lambda sound: rushlight.predict(model, sound, **options)["text"]}
    if has_peers:
        from benchmarks.whisper_peers import open_faster_whisper, open_whisper_cpp

        stem, settings = Path(source).name, (threads, beams)
        engines["faster-whisper"] = open_faster_whisper(source, BUILD / f"{stem}-ct2", *settings)
        engines["whisper.cpp"] = open_whisper_cpp(source, BUILD / f"{stem}.ggml", *settings)
    return engines


def compare(engines: dict[str, Callable[[Path], str]], sound: Path, rounds: int) -> list[str]:
    """For each engine, its median time and the share of its words that are Rushlight's."""
    seconds, words, order = defaultdict(list), {}, list(engines)
    for _ in range(rounds):
        for name in order:
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            words[name] = re.findall(r"\w+", engines[name](sound).lower())
            seconds[name].append(time.perf_counter() - start)
        order = order[1:] + order[:1]
    ours = statistics.median(seconds["Rushlight"])
    return [
        f"{name} | {(median := statistics.median(seconds[name])):.2f} | {median / ours:.2f} | "
        f"{difflib.SequenceMatcher(None, words[name], words['Rushlight'], False).ratio():.0%}"
        for name in engines
    ]


def peak_megabytes(source: str, sound: Path) -> float:
    command = [sys.executable, "-c", PEAK_MEMORY, compiled(source, None), sound]
    status = subprocess.check_output(command, text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whisper", description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="names on the Hub, or folders")
    parser.add_argument("--sound", type=Path, help="a recording in English")
    parser.add_argument("--beams", nargs="+", type=int, default=[5, 1])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", dest="has_peers", action="store_false")
    parser.add_argument("--minutes", nargs="+", type=float, help="measure memory, and not speed")
    options = parser.parse_args()
    if min(options.rounds, options.threads, *options.beams) < 1:
        parser.error("--rounds, --threads and --beams must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    BUILD.mkdir(parents=True, exist_ok=True)
    if options.minutes:
        for source in options.models:
            for minutes in options.minutes:
                peak = peak_megabytes(source, spoken(minutes))
                print(f"{source}: {peak:.0f} MB for {minutes:g} min", flush=True)
        return
    if options.has_peers:
        from benchmarks.whisper_peers import describe_builds

        print(describe_builds())
    print("| Model | Beams | Engine | Seconds | Time / Rushlight | Words alike |")
    for source in options.models:
        for beams in options.beams:
            engines = engines_for(source, options.threads, beams, options.has_peers)
            for row in compare(engines, options.sound or spoken(1), options.rounds):
                print(f"| {Path(source).name} | {beams} | {row} |", flush=True)


if __name__ == "__main__":
    main()
