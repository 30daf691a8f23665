"""The allow-list of the unpickler: what each name that TorchScript pickles stands for."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError, FileError
from rushlight.format.container import Malformed
from rushlight.format.dtypes import FLOAT32, Array
from rushlight.mobile.archive import Archive
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops import prepacked
from rushlight.mobile.ops.library import NUMPY
from rushlight.mobile.ops.quantized import (
    QuantizedCell,
    QuantizedEmbedding,
    QuantizedLinear,
    QuantizedTensor,
    dequantize,
)
from rushlight.mobile.unpickler import Global, unpickle
from rushlight.reference.ops import shapes
from rushlight.reference.ops.operands import Ints

MAX_ELEMENTS = 1 << 31
"""Of one tensor. Strides of zero let a small file claim any number."""

_STORAGES = {
    f"torch.{name}Storage": np.dtype(code).newbyteorder("<")
    for name, code in {
        "Bool": "?",
        "Byte": "u1",
        "Char": "i1",
        "Short": "i2",
        "Int": "i4",
        "Long": "i8",
        "Half": "f2",
        "Float": "f4",
        "Double": "f8",
        "ComplexFloat": "c8",
        "ComplexDouble": "c16",
        "QInt8": "i1",
        "QUInt8": "u1",
        "QInt32": "i4",
    }.items()
}
_SCHEMES = ("per_tensor_affine", "per_channel_affine", "per_channel_affine_float_qparams")
_Scheme = tuple[Global, float | Array, int | Array, *tuple[int, ...]]
"""One of those, the scale, the zero point, and the axis if they are a channel's."""
_USER_CLASSES, _CUSTOM_CLASSES = "__torch__.", "__torch__.torch.classes."


class Values:
    """Reads the pickles of one archive."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._folder = ""
        self._storages: dict[str, Array] = {}
        self.states: list[tuple[ScriptObject, object]] = []
        """Each object with its pickled state, innermost first."""
        self.layers: list[prepacked.Prepacked] = []

    def read(self, name: str) -> Any:
        self._folder = name
        return unpickle(self._archive.read(f"{name}.pkl"), self, f"{name}.pkl")

    def check_global(self, name: str) -> None:
        is_class = name.startswith(_USER_CLASSES) and not name.startswith(_CUSTOM_CLASSES)
        is_listed = name in _FUNCTIONS or name in _CLASSES or name in _STORAGES
        if not (is_class or is_listed or name.removeprefix("torch.") in _SCHEMES):
            raise FileError(
                f"The file holds a value of {name[:200]!r}, which Rushlight does not read. It "
                "takes tensors, modules, XNNPACK's layers and dynamically quantised ones. Export "
                "the model again in floating point, for the CPU."
            )

    def call(self, name: str, arguments: tuple[object, ...]) -> object:
        if name not in _FUNCTIONS:
            raise Malformed(f"{name} is called, and is not a function")
        return _checked(name, _FUNCTIONS[name], *arguments)

    def build(self, class_name: str, state: Any) -> object:
        if class_name in _CLASSES:
            made = _checked(class_name, _CLASSES[class_name], *state)
            if isinstance(made, prepacked.Prepacked):
                self.layers.append(made)
            return made
        self.states.append((ScriptObject(class_name), state))
        return self.states[-1][0]

    def persistent(self, identifier: tuple[object, ...]) -> Array:
        _, kind, key, _, count = identifier
        # From bytecode 5, tensors are shared with the full TorchScript form.
        record = f"{self._folder}/{key}"
        record = record if record in self._archive else f"constants/{key}"
        if not (isinstance(kind, Global) and kind.name in _STORAGES and type(count) is int):
            raise Malformed("a storage has no element type or size")
        if record not in self._storages:
            self._storages[record] = np.frombuffer(self._archive.read(record), np.uint8).copy()
        return self._storages[record].view(_STORAGES[kind.name])


def _checked(name: str, function: Callable[..., object], *arguments: object) -> object:
    """The arguments are whatever the file says, and may not be what the function declares."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except (ArithmeticError, AttributeError, ExecutionError, LookupError, TypeError) as error:
        raise Malformed(f"a value of {name} has the wrong parts") from error


def _tensor(storage: Array, offset: int, size: Ints, stride: Ints, *_: object) -> Array:
    if not all(type(n) is int and n >= 0 for n in (offset, *size, *stride)):
        raise Malformed("a tensor's size or strides are not whole numbers")
    if math.prod(n or 1 for n in size) > MAX_ELEMENTS:
        raise Malformed(f"a tensor has more than {MAX_ELEMENTS} elements")
    shapes.as_strided(storage, size, stride, offset)  # checks that it lies within the storage
    strides = [step * storage.itemsize for step in stride]
    first = offset * storage.itemsize if math.prod(size) else 0
    return np.ndarray(size, storage.dtype, storage, first, strides)


def _quantized_tensor(
    storage: Array, offset: int, size: Ints, stride: Ints, scheme: _Scheme, *_: object
) -> QuantizedTensor:
    values, (_kind, scale, zero_point, *axis) = _tensor(storage, offset, size, stride), scheme
    if values.size > storage.size:
        raise Malformed("a quantised tensor repeats its elements")
    shape = (
        (values.shape[axis[0]], *[1] * (values.ndim - 1 - axis[0] % values.ndim)) if axis else ()
    )
    parameters = (np.asarray(each, np.float64).reshape(shape) for each in (scale, zero_point))
    return QuantizedTensor(values, *parameters)


def _linear(weight: QuantizedTensor | Array, bias: Array | None) -> QuantizedLinear:
    real = dequantize(NUMPY, weight)
    if real.ndim != 2 or (
        bias is not None and (bias.shape, bias.dtype) != (real.shape[:1], FLOAT32)
    ):
        raise Malformed("a quantised layer's weight or bias has the wrong shape")
    return QuantizedLinear(real, bias)


def _cell(
    kind: str, _: object, __: object, flags: list[int], layers: list[QuantizedLinear]
) -> QuantizedCell:
    if kind not in ("quantized_dynamic", "quantized_fp16"):
        raise Malformed(f"a recurrent layer is of the unknown kind {kind!r}")
    reduce_range = bool(flags and flags[0]) if kind == "quantized_dynamic" else None
    return QuantizedCell(layers[0], layers[1], reduce_range)


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "builtins.complex": complex,
    "collections.OrderedDict": lambda: OrderedDict(),
    "torch._utils._rebuild_qtensor": _quantized_tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.device": lambda name: "cpu",
    "torch.jit._pickle.restore_type_tag": lambda value, tag: value,
    **{
        f"torch.jit._pickle.build_{kind}list": lambda items: items
        for kind in ("bool", "double", "int", "tensor")
    },
}
_MAKERS: dict[str, Callable[..., object]] = {
    "quantized.EmbeddingPackedParamsBase": (
        lambda version, tensors, *_: QuantizedEmbedding(dequantize(NUMPY, tensors[0]))
    ),
    "quantized.LinearPackedParamsBase": _linear,
    "rnn.CellParamsBase": _cell,
    "xnnpack.Conv2dOpContext": prepacked.prepack_convolution,
    "xnnpack.LinearOpContext": prepacked.prepack_linear,
    "xnnpack.TransposeConv2dOpContext": prepacked.prepack_transposed_convolution,
}
_CLASSES = {_CUSTOM_CLASSES + name: make for name, make in _MAKERS.items()}
