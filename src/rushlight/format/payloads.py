"""What the FlatBuffers payloads of handles share: a version, and a table of terms."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from rushlight.format.container import Malformed
from rushlight.format.terms import TermReader, TermWriter

# The flatbuffers package has no verifier, and reports a bad offset as whatever it runs into.
DECODING_ERRORS = (struct.error, TypeError, ValueError, LookupError, AttributeError, OverflowError)


class NewerPayload(Exception):
    """A later release wrote it."""


@contextmanager
def decoding(data: bytes, schema: ModuleType, identifier: bytes, version: int) -> Iterator[Any]:
    """Gives the root table as objects. Whatever then fails to decode raises Malformed."""
    if data[4:8] != identifier:
        raise Malformed("its payload is of another kind")
    try:
        root = schema.Payload.GetRootAs(data)
        if root.Version() > version:
            raise NewerPayload(f"version {root.Version()}, and this release reads {version}")
        yield schema.PayloadT.InitFromObj(root)
    except DECODING_ERRORS as error:
        raise Malformed("it cannot be decoded") from error


def term_fields(terms: TermWriter, schema: ModuleType) -> tuple[object, ...]:
    return [schema.TermT(*record) for record in terms.records], terms.operands, list(terms.text)


def term_reader(root: Any) -> TermReader:
    records = [(term.kind, term.count, term.value) for term in root.terms]
    return TermReader(records, integers(root.operands), bytes(integers(root.text)))


def integers(vector: Iterable[int] | None) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))
