"""How a tensor lies on the GPU, and the GLSL that declares, reads and writes it there."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from rushlight.compiler.backends.vulkan.spelling import WIDE, type_for
from rushlight.compiler.ir.symbolic import Dim, ceil_divide
from rushlight.format.dtypes import DType
from rushlight.format.vulkan import MemoryAccess

_FROM_WORD = {"float": "uintBitsToFloat({})", "int": "int({})", "bool": "{} != 0u", WIDE: "{}"}
_TO_WORD = {"float": "floatBitsToUint(x)", "int": "uint(x)", "bool": "uint(x)", WIDE: "x"}
_VIEW_BYTES = {"uint": 4, "uvec2": 8, "uvec4": 16}


def access_of(verbs: Set[str]) -> MemoryAccess:
    reads = MemoryAccess.READ if verbs - {"put", "put4"} else MemoryAccess(0)
    return reads | MemoryAccess.WRITE if verbs & {"put", "put4", "atomic"} else reads


@dataclass(frozen=True)
class Storage:
    element: DType
    """Narrower than a word only in weights, and in halves that are written four at a time."""
    image_width: int = 0
    """In texels, or 0 for a buffer."""

    def nbytes(self, count: Dim) -> Dim:
        return ceil_divide(count * self.element.itemsize, 16) * 16


@dataclass(frozen=True)
class Binding:
    """One shader's view of a tensor."""

    number: int
    """Its accessors' suffix."""
    dtype: DType
    storage: Storage
    verbs: Set[str]
    slots: tuple[int, ...]
    """The descriptor of each part. Only a large weight has several, of `part_bytes` each."""
    part_bytes: int = 0
    gathered: int | None = None
    """If it shares its descriptor, which push constant says where it starts."""

    def source(self) -> Iterator[str]:
        views: dict[str, None] = {}
        accessors = [self._accessor(verb, views) for verb in sorted(self.verbs)]
        qualifier = {1: "readonly ", 2: "writeonly "}.get(access_of(self.verbs), "")
        if self.storage.image_width:
            layout = f"binding = {self.slots[0]}, rgba{8 * self.storage.element.itemsize}f"
            yield f"layout({layout}) {qualifier}uniform image2D image_{self.number};"
        for view in views:
            for part, slot in enumerate(self.slots):
                name = self._array(view, part)
                block = f"{name.title()} {{ {view} {name}[]; }}"
                yield f"layout(binding = {slot}) {qualifier}buffer {block};"
        yield from accessors

    def _array(self, view: str, part: int) -> str:
        return f"{view}s_{self.number}" + f"_{part}" * bool(part)

    def _accessor(self, verb: str, views: dict[str, None]) -> str:
        def at(view: str, position: str = "i") -> str:
            views[view] = None
            if self.gathered is not None:
                position = f"({position}) + starts[{self.gathered}] * {16 // _VIEW_BYTES[view]}"
            text, count = (
                f"{self._array(view, 0)}[{position}]",
                self.part_bytes // _VIEW_BYTES[view],
            )
            for part in range(1, len(self.slots)):
                later = f"{self._array(view, part)}[({position}) - {part * count}]"
                text = f"(({position}) >= {part * count} ? {later} : {text})"
            return text

        name, kind = f"{verb}_{self.number}", type_for(self.dtype)
        if verb in ("raw", "atomic"):
            return f"#define {name} {at('uvec4' if verb == 'raw' else 'uint').partition('[')[0]}"
        if self.storage.image_width:
            return self._image_accessor(verb)
        size, word = self.storage.element.itemsize, WIDE if kind == WIDE else "uint"
        if verb == "put":
            return f"void {name}(int i, {kind} x) {{ {at(word)} = {_TO_WORD[kind]}; }}"
        if verb == "put4":
            packed = (
                "floatBitsToUint(x)"
                if size == 4
                else "uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw))"
            )
            return f"void {name}(int i, vec4 x) {{ {at(f'uvec{size}')} = {packed}; }}"
        if verb == "get4":
            unpacked = (
                "uintBitsToFloat(x)"
                if size == 4
                else "vec4(unpackHalf2x16(x.x), unpackHalf2x16(x.y))"
            )
            return (
                f"vec4 {name}(int i) {{ uvec{size} x = {at(f'uvec{size}')}; return {unpacked}; }}"
            )
        if size >= 4:
            value = _FROM_WORD[kind].format(at(word))
        elif kind == "float":
            value = f"unpackHalf2x16({at(word, 'i >> 1')} >> (i & 1) * 16).x"
        else:
            bits = at(word, f"i >> {3 - size}")
            bits = f"int({bits})" if self.dtype.kind == "i" else bits
            value = (
                f"{kind}(bitfieldExtract({bits}, (i & {4 // size - 1}) * {8 * size}, {8 * size}))"
            )
        return f"{kind} {name}(int i) {{ return {value}; }}"

    def _image_accessor(self, verb: str) -> str:
        name, width = f"{verb}_{self.number}", self.storage.image_width
        texel = "uint(i) / 4u" if verb == "get" else "uint(i)"
        place = f"image_{self.number}, ivec2({texel} % {width}u, {texel} / {width}u)"
        return {
            "get": f"float {name}(int i) {{ return imageLoad({place})[i & 3]; }}",
            "get4": f"vec4 {name}(int i) {{ return imageLoad({place}); }}",
            "put4": f"void {name}(int i, vec4 x) {{ imageStore({place}, x); }}",
        }[verb]
