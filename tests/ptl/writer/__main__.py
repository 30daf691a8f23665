import copy
import sys
import warnings
import zipfile
from pathlib import Path

import torch
from torch import nn
from torch._C import MobileOptimizerType
from torch.ao import quantization
from torch.jit.mobile import _backport_for_mobile, _load_for_lite_interpreter
from torch.utils.mobile_optimizer import optimize_for_mobile

from tests.ptl.calls import Call, save_calls
from tests.ptl.writer import networks, scripts

FORMS = ("scripted", "scripted-optimized", "traced", "traced-optimized")
TORCHVISION = (
    "resnet18",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "squeezenet1_1",
    "shufflenet_v2_x0_5",
    "efficientnet_b0",
    "deeplabv3_mobilenet_v3_large",
)


def to_arrays(value):
    if isinstance(value, torch.Tensor):
        return value.detach().numpy().copy()
    if isinstance(value, dict):
        return {key: to_arrays(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(to_arrays, value))
    return value


def fitted(module, batch):
    """In eval mode, with batch-norm statistics that keep values near 1."""
    for part in module.modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm):
            part.momentum = None
            nn.init.uniform_(part.weight, 0.7, 1.3)
            nn.init.normal_(part.bias, 0.3, 0.2)
    module.train()(batch)
    return module.eval()


def write(folder, name, module, calls, forms=FORMS[:2], extra_files=None):
    """`calls` holds a method's name and arguments for each call. A trace takes the first."""
    for form in forms:
        if form.startswith("traced"):
            script = torch.jit.trace(module, calls[0][1:], strict=False, check_trace=False)
        else:
            script = torch.jit.script(module)
        if form.endswith("optimized"):
            # On traces this pass loses the bias that it makes for a convolution with none.
            blocked = {MobileOptimizerType.CONV_BN_FUSION} if form.startswith("traced") else set()
            methods = sorted({call[0] for call in calls} - {"forward"})
            script = optimize_for_mobile(script, blocked, methods)
        path = folder / f"{name}-{form}.ptl"
        script._save_for_lite_interpreter(str(path), _extra_files=extra_files or {})
        lite = _load_for_lite_interpreter(str(path))
        recorded = [
            Call(method, to_arrays(tuple(args)), to_arrays(lite.run_method(method, *args)))
            for method, *args in copy.deepcopy(calls)
        ]
        save_calls(path.with_suffix(".npz"), recorded)
        print(path, flush=True)


def forward(*inputs):
    return [("forward", x) for x in inputs]


def noise(*shape):
    return forward(*torch.randn(2, *shape).clone().unbind())


def quantized(module, config=quantization.default_dynamic_qconfig):
    """For the default engine, which honours reduce_range."""
    layers = dict.fromkeys((nn.Linear, nn.LSTM, nn.GRU), config)
    return quantization.quantize_dynamic(module.eval(), layers)


def write_fixtures(folder):
    sensor = fitted(networks.Sensor(), torch.randn(8, 3, 20))
    write(folder, "sensor", sensor, noise(2, 3, 20), FORMS)
    write(folder, "style", networks.Style().eval(), noise(1, 3, 16, 12), FORMS)
    classifier = fitted(networks.Classifier(), torch.randn(8, 3, 12, 12))
    extra_files = {"labels.txt": "ant\nbee\ncat\ndog\neel\n", "model/live.spec.json": "{}"}
    write(folder, "classifier", classifier, noise(2, 3, 12, 12), FORMS, extra_files)

    tokens = forward(*torch.randint(1, 50, (2, 2, 7)))
    tokens[1][1][0, 5:] = 0
    write(folder, "transformer", quantized(networks.Transformer()), tokens, FORMS)
    write(folder, "recurrent", quantized(networks.Recurrent()), noise(4, 2, 5), FORMS)
    layers = nn.Sequential(nn.Linear(12, 9), nn.ReLU(), nn.Linear(9, 4, bias=False))
    per_channel = quantized(layers, quantization.per_channel_dynamic_qconfig)
    write(folder, "per-channel", per_channel, noise(3, 2, 12), FORMS[:1])
    table = nn.Sequential(nn.Embedding(50, 6)).eval()
    table = quantization.quantize_dynamic(
        table, {"0": quantization.float_qparams_weight_only_qconfig}
    )
    write(folder, "embedding", table, tokens, FORMS[:1])

    ones = torch.ones(2, 4)
    calls = forward(0.1 * ones, -4 * ones, 9 * ones, ones + 9 * torch.eye(2, 4) - 0.9, -0.1 * ones)
    calls += [("forward", torch.randn(3, 4)), ("forward", -ones, 7)]
    write(folder, "branching", scripts.Branching().eval(), calls)
    calls = forward(torch.tensor([[1.0], [-1], [2]]), torch.tensor([[-1.0], [-1], [2]]))
    write(folder, "collecting", scripts.Collecting().eval(), calls, FORMS[:1])
    calls = forward(*torch.tensor([[1.0, 2, 3], [-1, 0.5, 1], [2, -4, -1], [-3, 1, 2]]))
    write(folder, "writing", scripts.Writing().eval(), calls, FORMS[:1])

    calls = [*noise(3), *noise(3), ("record", 0.5), ("record", 2.0)]
    calls += [("scale_in_place", torch.ones(3)), ("add_then_index", torch.ones(3), 1)]
    write(folder, "stateful", scripts.Stateful().eval(), calls, FORMS[:1])
    x, y = torch.randn(3), torch.randn(3)
    calls = [("forward", x), ("forward", y, x, 0.25, "mean"), ("label", torch.arange(3.0))]
    calls += [("combine", [x, y], {"b": x}), ("combine", [y], {"a": x, "b": y}, (3, False))]
    write(folder, "typed", scripts.Typed().eval(), calls, FORMS[:1])
    write(folder, "layouts", scripts.Layouts().eval(), noise(3, 2), FORMS[:1])
    write(folder, "accumulating", scripts.Accumulating().eval(), noise(3), ["traced"])
    calls = [("forward", torch.tensor([7, -7]), torch.tensor([2, 2]))]
    write(folder, "dividing", scripts.Dividing().eval(), calls, FORMS[:1])

    torch.jit.script(layers).save(str(folder / "full.pt"))
    for name in ("classifier-scripted-optimized", "branching-scripted"):
        for version in (4, 5, 6, 7):
            source, target = folder / f"{name}.ptl", folder / f"{name}.v{version}.ptl"
            if not _backport_for_mobile(str(source), str(target), version):
                raise SystemExit(f"Cannot backport {source} to bytecode {version}.")
    for path in (*folder.glob("*.ptl"), folder / "full.pt"):
        remove_debug_records(path)


def remove_debug_records(path):
    """They hold copies of source files, and their paths."""
    with zipfile.ZipFile(path) as archive:
        records = [(entry, archive.read(entry)) for entry in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in records:
            if not entry.filename.endswith("debug_pkl"):
                entry.extra = b""
                archive.writestr(entry, data)


def write_networks(folder):
    from torchvision import models

    for name in TORCHVISION:
        options = {"weights_backbone": None} if name.startswith("deeplab") else {}
        module = fitted(models.get_model(name, **options), torch.randn(4, 3, 224, 224))
        write(folder, name, module, noise(1, 3, 224, 224), FORMS)


def main():
    kind, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with torch.no_grad():
        {"fixtures": write_fixtures, "networks": write_networks}[kind](folder)


main()
