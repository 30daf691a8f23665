"""What torch notes of each node and graph, for tools that come nowhere near these."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace

from torch._export import utils
from torch.export import ExportGraphSignature, exported_program
from torch.fx import _lazy_graph_module
from torch.fx.experimental import proxy_tensor

from rushlight.compiler.frontend.stand_ins.replacing import Replacements, replaced_if_present


def replacements() -> Replacements:
    # Most graphs are never called, and so need no Python code.
    yield _lazy_graph_module._use_lazy_graph_module(True)
    # A node's fake tensor says the same.
    yield replaced_if_present(proxy_tensor, "_extract_tensor_metadata", lambda *_, **__: None)
    # Torch would list all composite operators again for each namespace.
    yield replaced_if_present(utils, "_materialize_cpp_cia_ops", cache(lambda original: original()))
    populate = "_populate_param_buffer_metadata_to_new_gm"
    yield replaced_if_present(exported_program, populate, _with_names_listed_once)


def _with_names_listed_once(
    original: Callable[..., None], metadata: object, graph: object, signature: ExportGraphSignature
) -> None:
    """Torch would list all the weights again for each."""
    names = "inputs_to_parameters", "inputs_to_buffers"
    original(metadata, graph, SimpleNamespace(**{x: getattr(signature, x) for x in names}))
