"""The operators that only TorchScript programs contain. `find` looks one up.

Beyond the conventions of the registry: a view shares its operand's memory, an in-place operator
writes through it and returns the very operand, lists and dicts are changed where they are, and a
device is a string. An implementation's parameters, defaults and return annotation are those of
its schema, because `schemas.arity` and bytecode that omits defaults rely on them. It leaves two
things to the interpreter: to silence NumPy's warnings, and to make arrays of NumPy's scalars.
"""

from rushlight.mobile.ops.table import find, load

__all__ = ["find"]

# A family comes after those that it imports.
_FAMILIES = """
    control containers numbers strings properties views factories pointwise reductions indexing
    layers padding pooling resampling attention quantized recurrent prepacked
"""
for _family in _FAMILIES.split():
    load(_family)
