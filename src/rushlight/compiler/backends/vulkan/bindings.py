"""The GLSL that declares a tensor, and the accessors that read and write it."""

from collections.abc import Iterator

from rushlight.compiler.backends.vulkan.spelling import WIDE, type_for
from rushlight.compiler.gpu.shaders import Binding, Verb, access_of
from rushlight.format.gpu import QUAD_BYTES, MemoryAccess

_FROM_WORD = {"float": "uintBitsToFloat({})", "int": "int({})", "bool": "{} != 0u", WIDE: "{}"}
_TO_WORD = {"float": "floatBitsToUint(x)", "int": "uint(x)", "bool": "uint(x)", WIDE: "x"}
_FROM_QUAD = {
    "uvec4": "uintBitsToFloat(x)",
    "uvec2": "vec4(unpackHalf2x16(x.x), unpackHalf2x16(x.y))",
}
_TO_QUAD = {"uvec4": "floatBitsToUint(x)", "uvec2": "uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw))"}
_VIEW_BYTES = {"uint": 4, "uvec2": 8, "uvec4": 16}
_QUALIFIERS = {MemoryAccess.READ: "readonly ", MemoryAccess.WRITE: "writeonly "}


class Accessors:
    """A buffer is declared once for each view, or type of word, that they reach it through."""

    def __init__(self, number: int, binding: Binding) -> None:
        self._number, self._binding = number, binding
        self._views: dict[str, None] = {}

    def source(self) -> Iterator[str]:
        verbs, slots = self._binding.verbs, self._binding.slots
        element, width = self._binding.storage
        accessors = list(map(self._of_image if width else self._of_buffer, sorted(verbs)))
        qualifier = _QUALIFIERS.get(access_of(verbs), "")
        if width:
            layout = f"binding = {slots[0]}, rgba{8 * element.itemsize}f"
            yield f"layout({layout}) {qualifier}uniform image2D image_{self._number};"
        for view in self._views:
            for part, slot in enumerate(slots):
                name = self._array(view, part)
                block = f"{name.title()} {{ {view} {name}[]; }}"
                yield f"layout(binding = {slot}) {qualifier}buffer {block};"
        yield from accessors

    def _array(self, view: str, part: int = 0) -> str:
        self._views[view] = None
        return f"{view}s_{self._number}" + f"_{part}" * bool(part)

    def _word(self, view: str, position: str = "i") -> str:
        binding, size = self._binding, _VIEW_BYTES[view]
        if binding.gathered is not None:
            position = f"({position}) + starts[{binding.gathered}] * {QUAD_BYTES // size}"
        text = f"{self._array(view)}[{position}]"
        for part in range(1, len(binding.slots)):
            start = part * (binding.part_bytes // size)
            later = f"{self._array(view, part)}[({position}) - {start}]"
            text = f"(({position}) >= {start} ? {later} : {text})"
        return text

    def _of_buffer(self, verb: Verb) -> str:
        name, kind = f"{verb}_{self._number}", type_for(self._binding.dtype)
        size = self._binding.storage.element.itemsize
        word, quad = WIDE if kind == WIDE else "uint", f"uvec{size}"
        match verb:
            case "raw" | "atomic":
                return f"#define {name} {self._array('uvec4' if verb == 'raw' else 'uint')}"
            case "put":
                return f"void {name}(int i, {kind} x) {{ {self._word(word)} = {_TO_WORD[kind]}; }}"
            case "put4":
                return f"void {name}(int i, vec4 x) {{ {self._word(quad)} = {_TO_QUAD[quad]}; }}"
            case "get4":
                body = f"{quad} x = {self._word(quad)}; return {_FROM_QUAD[quad]};"
                return f"vec4 {name}(int i) {{ {body} }}"
        if size >= 4:
            value = _FROM_WORD[kind].format(self._word(word))
        elif kind == "float":
            value = f"unpackHalf2x16({self._word(word, 'i >> 1')} >> (i & 1) * 16).x"
        else:
            bits = self._word(word, f"i >> {3 - size}")
            shift = f"(i & {4 // size - 1}) * {8 * size}"
            bits = f"int({bits})" if self._binding.dtype.kind == "i" else bits
            value = f"{kind}(bitfieldExtract({bits}, {shift}, {8 * size}))"
        return f"{kind} {name}(int i) {{ return {value}; }}"

    def _of_image(self, verb: Verb) -> str:
        name, width = f"{verb}_{self._number}", self._binding.storage.image_width
        texel = "uint(i) / 4u" if verb == "get" else "uint(i)"
        place = f"image_{self._number}, ivec2({texel} % {width}u, {texel} / {width}u)"
        return {
            "get": f"float {name}(int i) {{ return imageLoad({place})[i & 3]; }}",
            "get4": f"vec4 {name}(int i) {{ return imageLoad({place}); }}",
            "put4": f"void {name}(int i, vec4 x) {{ imageStore({place}, x); }}",
        }[verb]
