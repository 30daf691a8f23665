"""Turns a ProgramFile into the bytes of a .rush file."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice

import flatbuffers
import numpy as np

from rushlight.format.alignment import PAGE_ALIGNMENT, TENSOR_ALIGNMENT, aligned_bytes, round_up
from rushlight.format.atomic import atomic_write
from rushlight.format.container import (
    HEADER_SIZE,
    SEGMENT_VERSION,
    Header,
    Segment,
    assemble,
    digest,
)
from rushlight.format.deferred import Deferred
from rushlight.format.dtypes import CODE_OF_DTYPE, Array, raw_bytes
from rushlight.format.generated import program_generated as schema
from rushlight.format.program import (
    Function,
    Handle,
    Library,
    Method,
    ProgramFile,
    Signature,
    StateSpec,
    TensorSpec,
    Tree,
    Weight,
)
from rushlight.format.terms import Term, TermWriter


def write_program(program: ProgramFile, path: str | os.PathLike[str]) -> bytes:
    """Gives its digest."""
    with atomic_write(path) as file:
        header, encoded = islice(pieces := _pieces(program), 2)
        file.writelines(chain((header, encoded), pieces))
    return _digest(program, header, encoded)


def write_encoded(program: ProgramFile, data: memoryview, path: str | os.PathLike[str]) -> bytes:
    """Likewise, given what `to_memory` made of it."""
    with atomic_write(path) as file:
        file.write(data)
    encoded = data[HEADER_SIZE:][: Header.unpack(data).program_length]
    return _digest(program, data[:HEADER_SIZE], encoded)


def to_bytes(program: ProgramFile) -> bytes:
    return b"".join(_pieces(program))


def to_memory(program: ProgramFile) -> memoryview:
    """The file, on a boundary from which its weights can be used in place."""
    header = next(pieces := _pieces(program))
    memory, end = aligned_bytes(Header.unpack(header).file_length).data, 0
    for piece in chain([header], pieces):
        memory[end : (end := end + len(piece))] = piece
    return memory.toreadonly()


def digest_of(program: ProgramFile) -> bytes:
    """The digest that the program has once it is written and read back."""
    return _digest(program, *islice(_pieces(program), 2))


def _digest(program: ProgramFile, header: bytes | memoryview, encoded: bytes | memoryview) -> bytes:
    return digest(header, encoded, (library.code or b"" for library in program.libraries))


def _pieces(program: ProgramFile) -> Iterator[bytes | memoryview]:
    encoder = _Encoder()
    builder = flatbuffers.Builder()
    builder.Finish(encoder.program(program).Pack(builder), b"RUSH")
    versions = program.aten_operator_version, program.own_operator_version
    return assemble(bytes(builder.Output()), encoder.segments, *versions)


class _Instruction(tuple[int, int, int]):
    """The schema's own class takes ten times as long, and a large model has 100,000 of them."""

    _FIELDS = struct.Struct("<Iii")

    def Pack(self, builder: flatbuffers.Builder) -> None:
        """Into a vector, for which the builder has made room."""
        builder.head -= self._FIELDS.size
        self._FIELDS.pack_into(builder.Bytes, builder.head, *self)


class _Encoder:
    """Builds the schema's objects, collecting the terms and the segments that they refer to."""

    def __init__(self) -> None:
        self.terms = TermWriter()
        self.segments: list[Segment] = []

    def program(self, program: ProgramFile) -> schema.ProgramT:
        term = self.terms.add
        return schema.ProgramT(
            name=term(program.name),
            version=term(program.version),
            methods=[self._method(method) for method in program.methods],
            functions=[self._function(function) for function in program.functions],
            weights=self._weights(program.weights),
            states=[self._state(state) for state in program.states],
            writeFlag=program.write_flag,
            libraries=[self._library(library) for library in program.libraries],
            assets=[
                schema.AssetT(term(name), self._segment(schema.SegmentKind.Asset, [data]))
                for name, data in sorted(program.assets.items())
            ],
            # These come last, once the fields above have filled them.
            terms=[schema.TermT(*record) for record in self.terms.records],
            operands=_indices(self.terms.operands),
            text=np.frombuffer(self.terms.text, np.uint8),
            segments=[
                schema.SegmentT(s.kind, SEGMENT_VERSION, s.offset, s.length, s.checksum())
                for s in self.segments
            ],
        )

    def _segment(self, kind: int, chunks: Sequence[bytes | memoryview | Deferred]) -> int:
        end = self.segments[-1].offset + self.segments[-1].length if self.segments else 0
        self.segments.append(Segment(kind, round_up(end, PAGE_ALIGNMENT), chunks))
        return len(self.segments) - 1

    def _weights(self, weights: Sequence[Weight]) -> list[schema.WeightT]:
        entries = []
        chunks: list[bytes | memoryview | Deferred] = []
        end = 0
        for weight in weights:
            offset = round_up(end, TENSOR_ALIGNMENT)
            stored = weight.stored
            chunks.append(bytes(offset - end))
            chunks.append(stored if isinstance(stored, Deferred) else raw_bytes(stored).data)
            end = offset + weight.stored.nbytes
            entry = schema.WeightT(
                name=self.terms.add(weight.name),
                dtype=CODE_OF_DTYPE[weight.stored.dtype],
                shape=self.terms.add(weight.shape),
                segment=len(self.segments),
                offset=offset,
            )
            if weight.layout is not None:
                entry.layoutType = schema.Layout.Panels
                entry.layout = schema.PanelsT(weight.layout.groups)
            entries.append(entry)
        if weights:
            self._segment(schema.SegmentKind.Weights, chunks)
        return entries

    def _state(self, state: StateSpec) -> schema.StateT:
        term = self.terms.add
        dtype = CODE_OF_DTYPE[state.dtype]
        return schema.StateT(
            term(state.name), dtype, term(state.shape), state.initial, state.is_on_device
        )

    def _library(self, library: Library) -> schema.LibraryT:
        entry = schema.LibraryT(self.terms.add(library.platform), self._vector(library.levels))
        if library.code is not None:
            entry.segment = self._segment(schema.SegmentKind.Library, [library.code])
        return entry

    def _method(self, method: Method) -> schema.MethodT:
        term = self.terms.add
        return schema.MethodT(
            name=term(method.name),
            function=method.function,
            states=_indices(method.states),
            signature=self._signature(method.signature),
            arguments=list(self._tree(method.arguments)),
            result=list(self._tree(method.result)),
            guards=self._vector(method.guards),
            placement=[
                schema.PlacementT(term(share.backend), share.ops, min(share.flops, 2**64 - 1))
                for share in method.placement
            ],
        )

    def _tree(self, tree: Tree) -> Iterator[schema.TreeNodeT]:
        terms = self.terms.add_all((tree.keys, tree.size, tree.value))
        yield schema.TreeNodeT(int(tree.kind), len(tree.children), tree.index, *terms)
        for child in tree.children:
            yield from self._tree(child)

    def _signature(self, signature: Signature) -> schema.SignatureT:
        return schema.SignatureT(
            inputs=[self._tensor(spec) for spec in signature.inputs],
            symbols=[
                schema.SymbolSpecT(self.terms.add(symbol.name), symbol.low, symbol.high)
                for symbol in signature.symbols
            ],
            outputs=[self._tensor(spec) for spec in signature.outputs],
            discovered=self._vector(signature.discovered),
        )

    def _tensor(self, spec: TensorSpec) -> schema.TensorSpecT:
        return schema.TensorSpecT(
            name=self.terms.add(spec.name),
            dtype=CODE_OF_DTYPE[spec.dtype],
            shape=self._vector(spec.shape),
            isScalar=spec.is_scalar,
            isMutated=spec.is_mutated,
            order=_indices(spec.order),
            isOnDevice=spec.is_on_device,
        )

    def _function(self, function: Function) -> schema.FunctionT:
        term = self.terms.add
        return schema.FunctionT(
            name=term(function.name),
            argumentCount=function.argument_count,
            resultCount=function.result_count,
            registerCount=function.register_count,
            instructions=[*map(_Instruction, function.instructions)],
            operators=[
                schema.OperatorT(term(row.name), row.argument_count, row.result_count)
                for row in function.operators
            ],
            constants=self._vector(function.constants),
            handle=function.handle and self._handle(function.handle),
            origins=_indices([*map(cache(term), function.origins)]),
        )

    def _handle(self, handle: Handle) -> schema.HandleT:
        term = self.terms.add
        kernel, memory = handle.kernel, handle.memory
        names = kernel.model, kernel.version, kernel.method, kernel.content_hash
        allocations = [
            schema.AllocationT(each.slot, term(each.size), each.first, each.last)
            for each in memory.allocations
        ]
        return schema.HandleT(
            backend=term(handle.backend),
            kernel=schema.KernelIdT(*self.terms.add_all(names)),
            signature=self._signature(handle.signature),
            parameters=_indices(handle.parameters),
            memory=schema.MemoryPlanT(term(memory.arena_bytes), memory.block_count, allocations),
            failures=self._vector(handle.failures),
            payload=np.frombuffer(handle.payload, np.uint8),
            objects=_indices(handle.objects),
            steps=handle.steps,
            codeHash=handle.code_hash,
        )

    def _vector(self, values: Iterable[Term]) -> Array:
        return _indices(self.terms.add_all(values))


def _indices(indices: Sequence[int]) -> Array:
    return np.array(indices, np.uint32)
