"""What each of the two verifiers says of a file."""

from contextlib import contextmanager

from rushlight import FileError
from rushlight.format.reader import read_program
from rushlight.format.verifier import verify
from rushlight.runtime.library import ffi, new_options, open_core, text_of
from rushlight.runtime.loader import up_to_date


@contextmanager
def opened(data, core):
    """Read, verified and upgraded by the core alone."""
    options, file = new_options(), ffi.new("rl_file **")
    options.error = error = ffi.new("char[]", core.RUSHLIGHT_ERROR_BYTES)
    if core.rl_open(ffi.NULL, data, len(data), options, ffi.NULL, file):
        raise FileError(text_of(error))
    try:
        yield file[0]
    finally:
        core.rl_close(file[0])


def refusal_in_c(data):
    try:
        with opened(data, open_core()):
            return None
    except FileError as error:
        return str(error)


def refusal_in_python(data):
    try:
        verify(program := read_program(data))
        up_to_date(program)
    except FileError as error:
        return str(error)
    return None
