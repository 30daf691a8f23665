"""Gives recordings to `rushlight_predict`, as an app would."""

import json
from contextlib import contextmanager

import numpy as np

from rushlight import CancelledError
from rushlight.runtime.binding.failures import error_for
from rushlight.runtime.c_tensors import Tensors
from rushlight.runtime.library import ffi, new_options, open_core, text_of
from rushlight.tasks.binding.values import from_value


@contextmanager
def in_the_core(path, **settings):
    """A model that runs with no Python behind it."""
    model, options = ffi.new("rushlight_model **"), new_options()
    for name, value in {"threads": 1, **settings}.items():
        setattr(options, name, value)
    assert not open_core().rushlight_create(str(path).encode(), options, model)
    try:
        yield model[0]
    finally:
        open_core().rushlight_destroy(model[0])


def hear(model, samples, options=(), **fields):
    """`samples` are an array, or a list of blocks to read. Callbacks are plain functions."""
    is_whole = isinstance(samples, np.ndarray)
    tensors = Tensors.over([samples] if is_whole else samples)
    left = list(tensors.each)

    def read(block):
        if left:
            block[0] = left.pop(0)

    def rewind():
        left[:] = tensors.each

    fields = {**({"tensor": left[0]} if is_whole else {"read": read, "rewind": rewind}), **fields}
    for name, field in ffi.typeof("rushlight_input").fields:
        if field.type.kind == "function" and (function := fields.pop(name, None)):
            fields[name] = ffi.callback(field.type, lambda _, *x, call=function: call(*x) or 0)
    core, results = open_core(), ffi.new("rushlight_value **")
    inputs, given = ffi.new("rushlight_input *", fields), json.dumps(dict(options)).encode()
    if status := core.rushlight_predict(model, inputs, 1, given, results, ffi.NULL):
        message = text_of(core.rushlight_last_error(model))
        is_cancelled = status == core.RUSHLIGHT_CANCELLED
        raise CancelledError(message) if is_cancelled else error_for(status, message)
    return from_value(results[0])[0]


def as_json(result):
    return json.loads(json.dumps(result))
