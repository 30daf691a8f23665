"""The rows of the table, by family. Each program costs a build, so a row has many outputs."""

from tests.operators.cases import (  # noqa: F401
    complex_numbers,
    elementwise,
    indexing,
    layers,
    linear_algebra,
    reductions,
    shapes,
    windows,
)
