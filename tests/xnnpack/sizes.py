from unittest.mock import patch

from rushlight.compiler.backends.xnnpack import backend


def taking_any_size():
    """Beside native code, XNNPACK is otherwise given only layers that are larger than a test's."""
    return patch.multiple(backend, _FLOPS_FOR_A_CALL=0, _FLOPS_FOR_AN_ELEMENT=0)
