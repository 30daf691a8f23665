"""The modules of sentence-transformers that turn a transformer's states into an embedding."""

from collections.abc import Mapping, Sequence

import torch
from transformers.modeling_utils import load_state_dict

from rushlight.compiler.frontend.huggingface import tables
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.tasks.pooling import ACTIVATIONS, POOLING_MODES, WEIGHT_DTYPE, Layer, Pooling


def module_kind(entry: Mapping[str, str]) -> str:
    """A module of the model's own keeps its whole name, whatever it is called."""
    tables.MODULE_ENTRY.review(entry)
    name = str(entry.get("type"))
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def torch_class(path: object) -> str | None:
    """Such as "Tanh", from "torch.nn.modules.activation.Tanh"."""
    return str(path).rpartition(".")[2] if str(path).startswith("torch.nn.") else None


def pooling_assets(
    checkpoint: Checkpoint,
    entries: Sequence[Mapping[str, str]],
    prompt_length: int,
    width: int | None,
) -> dict[str, bytes]:
    """The entries are those of modules.json, from the Pooling module on."""
    assets: dict[str, bytes] = {}
    layers: list[Layer] = []
    for number, entry in enumerate(entries):
        kind, folder = module_kind(entry), entry.get("path", "")
        saved = checkpoint.read_json(f"{folder}/config.json") if folder else None
        if saved is None and kind not in ("Normalize", "Dropout"):
            raise UnfollowedError(f"The model's {kind} module has no {folder}/config.json.")
        tables.MODULES[kind].review(config := saved or {})
        if kind == "Normalize":
            layers.append({"kind": "Normalize"})
        elif kind == "Pooling":
            modes = _modes(config)
            skipped = 0 if config.get("include_prompt", True) else prompt_length
        elif kind != "Dropout":
            layer, shapes = _dense(config) if kind == "Dense" else _layer_norm(config)
            layer["weights"] = {name: f"pooling/{number}.{name}" for name in shapes}
            for name, weight in _weights(checkpoint, folder, shapes).items():
                assets[layer["weights"][name]] = weight
            layers.append(layer)
    if normalizes := layers[-1:] == [{"kind": "Normalize"}]:
        layers.pop()
    return assets | Pooling(modes, normalizes, layers, width, skipped).as_assets()


def _modes(config: Mapping[str, object]) -> list[str]:
    switched = [mode for key, mode in tables.POOLING_SWITCHES.items() if config.get(key)]
    named = config.get("pooling_mode") or switched or "mean"
    modes = named if isinstance(named, list) else [named]
    if not all(mode in POOLING_MODES for mode in modes):
        tables.MODULES["Pooling"].refuse("pooling_mode", named)
    return list(map(str, modes))


def _dense(config: Mapping[str, object]) -> tuple[Layer, dict[str, tuple[object, ...]]]:
    path = config.get("activation_function", "torch.nn.Tanh")
    if (activation := torch_class(path)) is None or activation not in ACTIVATIONS:
        tables.MODULES["Dense"].refuse("activation_function", path)
    matrix = outputs, inputs = config.get("out_features"), config.get("in_features")
    is_residual = bool(config.get("use_residual"))
    shapes: dict[str, tuple[object, ...]] = {"linear.weight": matrix}
    if config.get("bias", True):
        shapes["linear.bias"] = (outputs,)
    if is_residual and inputs != outputs:
        shapes["residual.weight"] = matrix
    return {"kind": "Dense", "activation": activation, "is_residual": is_residual}, shapes


def _layer_norm(config: Mapping[str, object]) -> tuple[Layer, dict[str, tuple[object, ...]]]:
    shape = (config.get("dimension"),)
    return {"kind": "LayerNorm"}, {"norm.weight": shape, "norm.bias": shape}


def _weights(
    checkpoint: Checkpoint, folder: str, shapes: Mapping[str, tuple[object, ...]]
) -> dict[str, bytes]:
    path = checkpoint.find(f"{folder}/model.safetensors", f"{folder}/pytorch_model.bin")
    try:
        weights = load_state_dict(str(path), weights_only=True) if path else {}
    except Exception as error:  # safetensors and torch share no base class
        raise UnfollowedError(f"The weights in the model's {folder} cannot be read.") from error
    if {name: tuple(weight.shape) for name, weight in weights.items()} != shapes:
        raise UnfollowedError(f"The model's {folder} lacks the weights that its config.json needs.")
    return {
        name: weight.to(torch.float32).numpy().astype(WEIGHT_DTYPE).tobytes()
        for name, weight in weights.items()
    }
