"""Each kind of source that compile accepts, as named exported programs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from rushlight.compiler.capture import CacheOracle, Example, Prediction, TaskWish, blaming_the_task
from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.fx import (
    all_nodes,
    named_arguments,
    operand_of,
    operator_name,
    user_inputs,
    viewed_base,
)
from rushlight.compiler.frontend.exported.trees import argument_names
from rushlight.compiler.frontend.exporting.exporter import export
from rushlight.compiler.frontend.libraries.loading import warn_of_library_limits
from rushlight.compiler.frontend.sources.archive import load_archive
from rushlight.errors import CompileError
from rushlight.format.recognition import is_torchscript_file

if TYPE_CHECKING:
    from rushlight.compiler.frontend.huggingface import Pretrained
    from rushlight.compiler.frontend.huggingface.causal import LanguageModel

_HUB_PREFIX = "hf:"
_ACCEPTED = (
    "Give an nn.Module, an ExportedProgram, a dict of method name to ExportedProgram, "
    'the path of a .pt2 or .ptl file, or "hf:NAME".'
)


@dataclass(frozen=True)
class Source:
    name: str
    entries: list[Entry]
    assets: dict[str, bytes] = field(default_factory=dict)
    oracle: Callable[[Example], Example] = lambda example: example
    """Corrects what eager PyTorch gave, where something else is the authority."""
    task_methods: Sequence[str] = ()
    predictions: Sequence[Prediction] = ()
    cache: CacheOracle | None = None


def open_source(
    source: object,
    args: Any,
    kwargs: object,
    dynamic_shapes: object,
    context: int | None,
    adapter: str | None,
    wish: TaskWish,
    check: bool,
    progress: Callable[[str], None],
) -> Source:
    call = Call.of(args, kwargs)
    if isinstance(source, str) and source.startswith(_HUB_PREFIX):
        from rushlight.compiler.frontend.huggingface import load_pretrained

        progress("Loading the model")
        name = source.removeprefix(_HUB_PREFIX)
        adapter = adapter and adapter.removeprefix(_HUB_PREFIX)
        loaded = load_pretrained(
            name, call.args, call.kwargs, dynamic_shapes, context, wish, adapter
        )
        return _with_its_task(loaded, dynamic_shapes is not None, check, progress)

    if context is not None:
        raise CompileError('`context` is for causal language models from "hf:NAME". Leave it out.')
    if adapter is not None:
        raise CompileError('`adapter` is for "hf:NAME". Merge it into a module of your own first.')

    if isinstance(source, torch.jit.ScriptModule):
        raise CompileError("A TorchScript module cannot be exported. Give the original nn.Module.")
    if isinstance(source, torch.nn.Module):
        source = getattr(source, "_orig_mod", source)  # what torch.compile wraps
        if hasattr(dynamic_shapes, "dynamic_shapes"):
            # A ShapesCollection knows the user's own tensors, and not our copies of them.
            given = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
            dynamic_shapes = dynamic_shapes.dynamic_shapes(source, given, kwargs)
        if wish:
            from rushlight.compiler.frontend.huggingface.own import with_task

            with with_task(source, call, dynamic_shapes, wish) as own:
                return _with_its_task(own, dynamic_shapes is not None, check, progress)
        progress("Exporting the model")
        entry = export(source, call, dynamic_shapes)
        _refuse_places_in_storage(entry.program, pytree.tree_leaves((args, kwargs)))
        return Source(type(source).__name__, [entry])

    if wish:
        raise CompileError('`task`, `processor` and `labels` are for an nn.Module or "hf:NAME".')

    name = "model"
    if isinstance(source, str | os.PathLike):
        progress("Loading the model")
        path = Path(os.fsdecode(source))
        if is_torchscript_file(path):
            from rushlight.compiler.frontend.migration import MobileSource

            mobile = MobileSource(path)
            progress("Exporting the model")
            entries = [mobile.export(call, dynamic_shapes)]
            return Source(mobile.name, entries, mobile.assets, mobile.held_to_interpreter)
        if not path.is_file():
            raise CompileError(f"There is no file {str(path)!r}. {_ACCEPTED}")
        name, source = path.stem, load_archive(path)
    programs = _checked({"forward": source} if isinstance(source, ExportedProgram) else source)
    if dynamic_shapes is not None:
        raise CompileError(
            "dynamic_shapes cannot change a program that is already exported. "
            "Pass it to torch.export.export, or compile the nn.Module itself."
        )
    has_inputs = bool(call.args or call.kwargs)
    if has_inputs and len(programs) > 1:
        raise CompileError(
            "args and kwargs cannot serve several methods. Leave them out: "
            "each ExportedProgram holds its own example inputs."
        )
    given_call = call if has_inputs else None
    return Source(name, [_adopt(method, each, given_call) for method, each in programs.items()])


def _with_its_task(
    loaded: "Pretrained | LanguageModel",
    promises_one: bool,
    check: bool,
    progress: Callable[[str], None],
) -> Source:
    progress("Exporting the model")
    names = ["forward"] if loaded.is_widened else []
    with blaming_the_task("forward", names):
        entry = replace(loaded.export(), promises_one=promises_one)
    if loaded.plan is None:
        return Source(loaded.name, [entry], dict(loaded.assets), cache=loaded.cache)
    progress("Exporting the task")
    entries, assets, predictions = loaded.plan.carry_out(check)
    names += [each.name for each in entries]
    names += [variant.name for each in entries for variant in each.variants]
    source = Source(loaded.name, [entry, *entries], loaded.assets | assets)
    return replace(source, task_methods=names, predictions=predictions)


def _refuse_places_in_storage(program: ExportedProgram, given: list[object]) -> None:
    """The examples were traced as copies, in which an offset into storage means another place."""
    if not any(isinstance(x, torch.Tensor) and x.storage_offset() for x in given):
        return
    for node in all_nodes(program):
        if operator_name(node.target).startswith("aten::as_strided"):
            offset = named_arguments(node)["storage_offset"]
            if offset is not None and viewed_base(operand_of(node)) in user_inputs(program):
                raise CompileError(
                    "as_strided is given an offset into the storage of an input, and an example "
                    "is a slice of a larger tensor. A compiled model sees only the slice: pass "
                    "the whole tensor, or a .clone() if the offset counts from the slice's start."
                )


def _checked(programs: object) -> Mapping[str, ExportedProgram]:
    if not isinstance(programs, Mapping):
        raise CompileError(f"Cannot compile a {type(programs).__name__}. {_ACCEPTED}")
    if not programs:
        raise CompileError(f"The dict of methods is empty. {_ACCEPTED}")
    for name, program in programs.items():
        if not isinstance(name, str) or not name:
            raise CompileError(f"A method's name must be a non-empty string, not {name!r}.")
        if not isinstance(program, ExportedProgram):
            raise CompileError(
                f"The method {name!r} is a {type(program).__name__}, not an ExportedProgram. "
                "Export each method with torch.export.export."
            )
    return programs


def _adopt(name: str, program: ExportedProgram, given: Call | None) -> Entry:
    warn_of_library_limits(program)
    if program.example_inputs is None:
        return Entry(name, program, given and _arrange(given, program))
    stored = _arrange(Call(*program.example_inputs), program)
    _refuse_merged_inputs(name, program, stored)
    return Entry(name, program, _arrange(given, program) if given else stored.copy())


def _arrange(call: Call, program: ExportedProgram) -> Call:
    """The call with the positional and keyword arguments that the program was exported with."""
    names = argument_names(program)
    by_name = dict(zip(names, call.args, strict=False)) | call.kwargs
    if len(call.args) + len(call.kwargs) != len(names) or by_name.keys() != set(names):
        raise CompileError(
            f"The example inputs do not fit the exported program, which takes ({', '.join(names)})."
        )
    count = program.call_spec.in_spec.children()[0].num_children
    return Call(
        tuple(by_name[name] for name in names[:count]),
        {name: by_name[name] for name in names[count:]},
    )


def _refuse_merged_inputs(name: str, program: ExportedProgram, call: Call) -> None:
    seen: dict[int, torch.fx.Node] = {}
    for node, leaf in zip(user_inputs(program), call.leaves, strict=False):
        if isinstance(leaf, torch.Tensor):
            first = seen.setdefault(id(leaf), node)
            if bool(first.users) != bool(node.users):
                raise CompileError(
                    f"The method {name!r} was exported with one tensor as both {first.name!r} and "
                    f"{node.name!r}, so it reads only one of them. Export it with separate tensors."
                )
