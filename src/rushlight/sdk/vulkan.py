"""The C of the Vulkan delegate: its files, and the numbers of its payload."""

from rushlight import core
from rushlight.format import gpu, tiles, vulkan
from rushlight.format.generated import vulkan_generated as schema
from rushlight.sdk.code import defines, string_literal
from rushlight.sdk.tables import enum, members, schema_fields

FILES = [
    f"vulkan/{name}"
    for name in """api.h attempts.c adapters.c device.c memory.c graph.c transfers.c tiles.c plans.c
    folder.c pipelines.c recordings.c journal.c verdicts.c calls.c choosing.c trials.c
    delegate.c host.c""".split()
]
"""Each uses only those before it."""


def tables() -> str:
    names = "QUAD_BYTES STATUS_WORDS WEIGHT_SLACK MOST_GATHERED MOST_BINDINGS".split()
    numbers = {
        **{name: getattr(gpu, name) for name in names},
        **members(schema.Place),
        **members(schema.Tiling),
        **gpu.MemoryAccess.__members__,
        "staged_quads": tiles.STAGED_QUADS,
        "staged_stride": tiles.STAGED_STRIDE,
        "version": vulkan.VERSION,
    }
    others = defines(
        RL_GPU_IDENTIFIER=string_literal(vulkan.IDENTIFIER.decode()),
        RL_GPU_LOOSEST_TOLERANCE=f"{schema.PayloadT().tolerance}f",
    )
    fields = schema_fields("vulkan", "RL_GPU")
    return "\n".join([enum("RL_GPU", numbers), *fields, others, core.header("gpu.h")])
