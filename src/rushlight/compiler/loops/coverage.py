"""Which nodes have an index function that does all that they ask."""

from rushlight.compiler.ir.effects import VIEWS, family, is_custom
from rushlight.compiler.ir.graph import Node, flatten, values_in
from rushlight.compiler.loops.complex_functions import FORMULAS
from rushlight.compiler.loops.ops import INDEX_FUNCTIONS

_TAKE_COMPLEX_NUMBERS = """
    _conj _fft_c2c _fft_c2r _fft_r2c _linalg_det _linalg_slogdet _linalg_solve_ex
    _to_copy addmm any as_strided_scatter bmm cat cholesky cholesky_inverse
    cholesky_solve clone complex constant_pad_nd copy copy_ cumprod cumsum dropout embedding empty
    flip full gather index index_put index_put_ index_select isinf isnan linalg_cholesky_ex
    linalg_inv_ex linalg_lu linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp
    linalg_solve_triangular linear logical_and logical_not logical_or logical_xor lu_unpack matmul
    mean mm nonzero prod reciprocal repeat rms_norm rsqrt scalar_tensor scatter scatter_ scatter_add
    scatter_add_ scatter_reduce select_scatter sigmoid slice_scatter sum triangular_solve var where
""".split()
_COMPLEX_FAMILIES = {f"aten::{name}" for name in (*_TAKE_COMPLEX_NUMBERS, *FORMULAS)}


def why_not_lowerable(node: Node) -> str | None:
    if is_custom(node):
        return "it is a custom operator"
    if node.blocks:
        return None
    if node.op not in INDEX_FUNCTIONS:
        return "it has no index function"
    if _has_complex_numbers(node) and not _takes_complex_numbers(node):
        return "its index function takes no complex numbers"
    return None


def _takes_complex_numbers(node: Node) -> bool:
    if family(node) == "aten::scatter_reduce" and "prod" in node.args:
        return False  # Each new part would need both of the old ones.
    return node.op in VIEWS or family(node) in _COMPLEX_FAMILIES


def _has_complex_numbers(node: Node) -> bool:
    leaves = [*flatten(node.args), *node.outputs]
    is_in_tensor = any(value.dtype.kind == "c" for value in values_in(leaves))
    return is_in_tensor or any(isinstance(leaf, complex) for leaf in leaves)
