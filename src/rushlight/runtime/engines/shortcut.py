"""The usual call: plain arrays, of the sizes that the last call had, into a model with no state.

For a small model the time goes on Python, so this is one function that calls no other of ours.
"""

from itertools import starmap

import numpy as np

from rushlight.format.program import Tree, TreeKind
from rushlight.reference.cancellation import Cancellation
from rushlight.runtime.binding.models import Clones
from rushlight.runtime.engines.base import Shortcut
from rushlight.runtime.library import open_core
from rushlight.runtime.results import arrange_ports


def prepare_shortcut(clones: Clones, result: Tree) -> Shortcut:
    idle, is_single = clones.idle, result.kind is TreeKind.TENSOR
    run, declined, empty = open_core().rl_run_arrays, open_core().RL_DECLINED, np.empty

    def call(arguments: tuple[object, ...], cancellation: Cancellation) -> object:
        try:
            model = idle.pop()
        except IndexError:
            return None
        try:
            if idle:
                clones.review()
            if model.usual is None:
                return None
            struct, count, forms, _ = model.usual
            if len(arguments) != count:
                return None
            results = (empty(*forms[0]),) if is_single else (*starmap(empty, forms),)
            model.cancellation = cancellation
            if status := run(struct, id(arguments), id(results)):
                if status == declined:
                    return None
                model.check(status)
            return results[0] if is_single else arrange_ports(result, iter(results))
        except MemoryError:
            return None  # for the long way to explain
        finally:
            idle.append(model)

    return call
