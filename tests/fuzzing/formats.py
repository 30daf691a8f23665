"""Fuzzes the readers of JSON, schemas and chat tables, and what renders and matches by them."""

import json
import os
import subprocess

from rushlight.compiler.chat.checking import conversations
from rushlight.sdk.runtime import runtime_sources
from tests.core.building import ADDRESSES, link
from tests.core.sources import PLATFORM, formats_fuzzer_source
from tests.fuzzing.core import FOUND
from tests.needs import ROOT
from tests.tasks import chats, schemas

_SETTINGS = {"ASAN_OPTIONS": "malloc_context_size=4:quarantine_size_mb=48"}


def build(folder):
    target = ADDRESSES.compile(formats_fuzzer_source(), "-fsanitize=fuzzer-no-link")
    platform = ADDRESSES.compile(runtime_sources(PLATFORM)["platform.c"])
    return link(
        folder / "formats-fuzzer", (target, platform), *ADDRESSES.flags, "-fsanitize=fuzzer"
    )


def fuzz(fuzzer, *arguments, **options):
    """An input that fails is saved in FOUND. To run it again, give its path to the fuzzer."""
    FOUND.mkdir(parents=True, exist_ok=True)
    usual = f"-artifact_prefix={FOUND}/formats-", "-timeout=60", "-entropic_scale_per_exec_time=1"
    environment = {**_SETTINGS, **os.environ}
    return subprocess.run([fuzzer, *usual, *arguments], env=environment, check=False, **options)


def write_seeds(corpus):
    seeds = [
        {"schema": x, "texts": [*map(json.dumps, fits)]} for x, *fits in schemas.USUAL.values()
    ]
    seeds += [{"schema": schema} for schema, _ in schemas.REFUSED]
    for name in chats.EXPRESSIBLE:
        table = chats.table_of(name, only_in_turn=True)
        stored = json.loads(table.as_assets()[table.NAME])
        seeds.append({"messages": list(conversations(table))[3], "table": stored})
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"{number}.json").write_text(json.dumps(seed))


def start(seconds):
    """It goes on from the corpus that earlier runs have left."""
    write_seeds(corpus := ROOT / "build/fuzzing/formats")
    return fuzz(build(corpus.parent), corpus, f"-max_total_time={seconds}").returncode
