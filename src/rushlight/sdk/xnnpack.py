"""The core's XNNPACK delegate: its files, and the format's tables that they need."""

from rushlight.format import xnnpack as payload
from rushlight.format.generated import xnnpack_generated as schema
from rushlight.format.xnnpack import Kind
from rushlight.sdk.code import defines, string_literal
from rushlight.sdk.tables import enum, packed_texts, schema_fields

FILES = [
    f"xnnpack/{name}.c"
    for name in "library graph shapes weights subgraph crews runtime calls delegate".split()
]
"""Each uses only those before it."""

_SETS = "CONVOLUTIONS LAYERS POOLS ON_IMAGES ARITHMETIC BINARY ON_BYTES".split()
_NAMES = {
    Kind.CONVOLUTION: "convolution_2d",
    Kind.TRANSPOSED_CONVOLUTION: "deconvolution_2d",
    Kind.MAX_POOL: "max_pooling_2d",
    Kind.AVERAGE_POOL: "average_pooling_2d",
    Kind.GLOBAL_AVERAGE_POOL: "global_average_pooling_2d",
    Kind.RESIZE: "static_resize_bilinear_2d",
    Kind.RESHAPE: "static_reshape",
    Kind.PAD: "static_constant_pad",
    Kind.ADD: "add2",
    Kind.MULTIPLY: "multiply2",
    Kind.MAXIMUM: "maximum2",
    Kind.MINIMUM: "minimum2",
    Kind.ROUND: "bankers_rounding",
    Kind.BATCH_MATMUL: "batch_matrix_multiply",
}
"""What follows xnn_define_ in a node's function, where that is not its own name."""


def tables() -> str:
    names = [_NAMES.get(kind, kind.name.lower()) for kind in Kind]
    sets = {f"RL_XNN_{x}": f"{sum(1 << kind for kind in getattr(payload, x)):#x}u" for x in _SETS}
    numbers = defines(
        RL_XNN_IDENTIFIER=string_literal(payload.IDENTIFIER.decode()),
        RL_XNN_VERSION=payload.VERSION,
        RL_XNN_MOST_RANK=payload.MAX_RANK,
        RL_XNN_MOST_SETTING=payload.MAX_SETTING,
        **sets,
    )
    return "\n".join(
        (
            *schema_fields("xnnpack", "RL_XNN"),
            enum("RL_XNN", {**Kind.__members__, "kind_count": len(Kind)}),
            enum("RL_XNN_STATE", {"graph": schema.State.Graph, "layer": schema.State.Layer}),
            numbers,
            packed_texts("RL_XNN_NODE_NAMES", names),
        )
    )
