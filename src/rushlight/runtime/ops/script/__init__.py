"""The operators that only TorchScript programs contain. Importing this adds them to OPERATORS.

Beyond the conventions of the registry: a view shares its operand's memory, an in-place operator
writes through it and returns the very operand, lists and dicts are changed where they are, and a
device is a string. An implementation's parameters, defaults and return annotation are those of
its schema, because `schemas.arity` and bytecode that omits defaults rely on them.
"""
