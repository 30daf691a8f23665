"""The C of the core, but for its steps. Each source stands alone, and needs only system headers."""

from collections.abc import Iterable, Iterator, Sequence

from rushlight import core
from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.layouts import PANEL_WIDTH
from rushlight.format.levels import levels_of
from rushlight.format.upgraders import Upgrader, all_upgraders
from rushlight.reference.draws import HASH_STEP
from rushlight.runtime.limits import DEFAULT_MEMORY, MAX_THREADS
from rushlight.sdk import tables, vulkan, xnnpack
from rushlight.sdk.code import braced, c_text, defines, string_literal
from rushlight.sdk.library import ABI, EXPORT, SIZES
from rushlight.sdk.ports import ports
from rushlight.sdk.targets import cpu_features, detection
from rushlight.sdk.toolchain import Source
from rushlight.sdk.upgraders import upgrader_table

FILES = """checked.h load/program.h phrases.c messages.c memory.c bridge.h sizes.c floats.c
    load/file.c load/source.c load/tables.c load/container.c load/terms.c load/reader.c
    load/flow.c load/verifier.c load/upgrade.c
    bind/binding.h bind/elf.c bind/interfaces.c bind/native.c bind/custom.c bind/prepare.c
    bind/ports.c bind/payloads.c bind/regions.c
    run/sharing.c run/model.h run/blocks.c run/slots.c run/machine.c run/stepping.c run/operators.c
    run/profile.c run/regions.c run/inputs.c run/methods.c run/lifetime.c""".split()
"""Each uses only those before it. The delegates follow them, and then the interfaces."""
INTERFACES = "create.c api.c host.c bridge.c".split()

EXPORT_ALL = f"""{EXPORT}
#define RUSHLIGHT_API RL_EXPORT
#define RL_HOST_API RL_EXPORT
"""
"""Goes before each source of a shared library that serves Python."""

_SMALL = ("-Oz",)
_UNHURRIED = "load/", "bind/", "xnnpack/", "vulkan/"
"""Their functions are kept apart, since inlined they make huge frames, and so long instructions."""
_APART = """#pragma clang attribute push(__attribute__((noinline)), apply_to = function)
{}
#pragma clang attribute pop"""
_START = """#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#ifndef RL_HOST_API
#define RL_HOST_API
#endif"""


def runtime_sources(platform: str, has_delegates: bool = True) -> dict[str, Source]:
    """A library of these also needs the steps, or `no_steps_source`."""
    names = braced(string_literal(level.name) for level in levels_of(platform))
    about_platform = (
        defines(RL_PLATFORM=string_literal(platform)),
        f"static const char *const RL_LEVEL_NAMES[] = {names};",
        detection(levels_of(platform)),
    )
    tabled = *_about_format(), tables.step_tables(), tables.tables()
    has_delegates = has_delegates and not platform.endswith("wasi")
    joined = *_files(*FILES), *_delegates(has_delegates), *_files(*INTERFACES)
    system = defines(RL_OPENS_LIBRARIES=int(has_delegates)), *ports()
    services = _files("system/cores.c", "system/pool.c", "system/checksum.c")
    sources = {
        "runtime.c": Source(with_headers(*about_platform, *tabled, *joined), _SMALL),
        "services.c": Source(with_headers(cpu_features(), *services), ("-Os",)),
        "platform.c": Source(with_headers(*system), _SMALL),
        "upgraders.c": upgraders_source(all_upgraders()),
        "linked.c": linked_source(()),
    }
    return {name: source.lean(platform) for name, source in sources.items()}


def upgraders_source(upgraders: Iterable[Upgrader]) -> Source:
    parts = *_about_format(), *_files("checked.h", "load/program.h"), upgrader_table(upgraders)
    return Source(with_headers(*parts))


def linked_source(registries: Sequence[str]) -> Source:
    """Lists the kernels that every load finds, whatever its options."""
    declared = (f"extern const rushlight_registry {name};" for name in registries)
    listed = braced([*(f"&{name}" for name in registries), "NULL"])
    definition = f"const rushlight_registry *const rl_linked_registries[] = {listed};"
    return Source(with_headers(*declared, definition))


def no_steps_source() -> Source:
    return Source(with_headers(*_about_format(), *_files("no_steps.c")))


def python_sources() -> dict[str, Source]:
    """What only Python's copy of the core has."""
    files = _files("python/arrays.c", "python/meter.c")
    return {"python.c": Source(with_headers(core.header("python.h"), *files))}


def with_headers(*parts: str) -> str:
    numbers = defines(
        RL_ALIGNMENT=TENSOR_ALIGNMENT,
        RL_PANEL=PANEL_WIDTH,
        RL_HASH_STEP=f"{HASH_STEP:#x}u",
        RL_MOST_THREADS=MAX_THREADS,
        RL_DEFAULT_MEMORY=f"INT64_C({DEFAULT_MEMORY})",
    )
    headers = core.header("rushlight.h"), ABI, *map(core.header, ("host.h", "tasks.h")), SIZES
    system = _files("system/platform.h", "system/pool.h")
    return "\n\n".join([_START, numbers, *headers, *system, *parts]) + "\n"


def _delegates(are_wanted: bool) -> Iterator[str]:
    """Their code, and then their list."""
    chosen = {"XNNPACK": xnnpack, "VULKAN": vulkan} if are_wanted else {}
    for module in chosen.values():
        yield from (module.tables(), *_files(*module.FILES))
    listed = braced([*(f"&{name}" for name in chosen), "NULL"])
    yield f"static const delegate *const DELEGATES[] = {listed};"


def _about_format() -> tuple[str, ...]:
    return tables.shared_with_steps(), tables.constants(), core.header("steps.h")


def _files(*names: str) -> list[str]:
    texts = {name: c_text(core.__name__, name) for name in names}
    return [_APART.format(x) if name.startswith(_UNHURRIED) else x for name, x in texts.items()]
