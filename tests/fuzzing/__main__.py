"""python -m tests.fuzzing core|formats|tokenizers|rush|ptl [SECONDS] [LEVEL]

The core, its `formats` (JSON, schemas and chat tables) and `tokenizers` need clang's sanitisers.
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
elif kind == "tokenizers":
    from tests.fuzzing import tokenizing

    sys.exit(tokenizing.start(seconds))
else:
    from tests.fuzzing import guided

    guided.start(kind, seconds)
