"""The saved fixtures, and .ptl files that this PyTorch writes."""

import io
import warnings
import zipfile
from pathlib import Path

import torch

FIXTURES = Path(__file__).parent / "fixtures"


def calls_path(path):
    """A backported file shares the calls of its original."""
    return path.with_name(path.name.partition(".")[0] + ".npz")


def saved(module, *traced_on):
    with warnings.catch_warnings(action="ignore"):
        if traced_on:
            script = torch.jit.trace(module.eval(), traced_on, check_trace=False, strict=False)
        else:
            script = torch.jit.script(module.eval())
        return script._save_to_buffer_for_lite_interpreter()


def from_source(source):
    """A module with these methods."""
    with warnings.catch_warnings(action="ignore"):
        script = torch.jit.script(type("Defined", (torch.nn.Module,), {})().eval())
        script.define(source)
        return script._save_to_buffer_for_lite_interpreter()


def with_record(data, name, content):
    """`content` may be a function of the old content."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(changed, "w") as new:
        for entry in old.namelist():
            record = old.read(entry)
            if entry.endswith(f"/{name}"):
                record = content(record) if callable(content) else content
            new.writestr(entry, record)
    return changed.getvalue()


def at_version(data, version):
    return with_record(data, "version", f"{version}\n".encode())
