"""python -m tests.fuzzing core|formats|rush|ptl [SECONDS] [LEVEL]

The core, and its `formats` (JSON, schemas and chat tables), need clang with its sanitisers.
Python's readers need `pip install atheris`. LEVEL chooses the core's kernels, such as `baseline`.
Mend what is found, and give it a test by its name.
"""

import sys

kind, seconds, level = (*sys.argv[1:], *("core", "600", "")[len(sys.argv) - 1 :])
if kind == "core":
    from tests.fuzzing import core

    sys.exit(core.start(seconds, level))
elif kind == "formats":
    from tests.fuzzing import formats

    sys.exit(formats.start(seconds))
else:
    from tests.fuzzing import guided

    guided.start(kind, seconds)
