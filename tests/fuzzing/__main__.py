"""python -m tests.fuzzing rush|ptl|steps [SECONDS] [FIRST]

A reader needs `pip install atheris`, and steps need GCC. FIRST is the number of the first mutant of
a step function. Mend what is found, and give that fault a test by its name.
"""

import sys

kind, seconds, first = (*sys.argv[1:], *("steps", "600", "0")[len(sys.argv) - 1 :])
if kind == "steps":
    from tests.fuzzing import sanitized

    sanitized.start(seconds, first)
else:
    from tests.fuzzing import guided

    guided.start(kind, seconds)
