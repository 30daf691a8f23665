"""Changes a saved model's settings, and runs it with them without compiling it again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import rushlight
from rushlight.compiler.frontend.huggingface import load_pretrained
from rushlight.runtime.loader import instantiate
from rushlight.tasks.predict import task_of


def edit(path, **changes):
    path = Path(path)
    saved = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(saved | changes))


class Compiled:
    """The settings around a model, but for its pooling, change only the assets of its file."""

    def __init__(self, folder, **options):
        self.folder, self.context = folder, options.get("context")
        self.path = folder.with_suffix(".rush")
        program = rushlight.compile(f"hf:{folder}", backends="reference", check=False, **options)
        program.save(self.path)
        self.program = rushlight.load(self.path).program

    def copy(self, parent):
        return shutil.copytree(self.folder, parent / "copy")

    def file_for(self, folder):
        loaded = load_pretrained(str(folder), (), {}, None, self.context)
        task = loaded.plan.task.as_assets() if loaded.plan else {}
        return replace(self.program, assets=loaded.assets | task)

    def with_settings_of(self, folder):
        return instantiate(self.file_for(folder))


def run(model, items, query=None):
    """Each output, with a row for each item."""
    rows = list(task_of(model).arrays(model, items, query))
    return {name: [row[name] for row in rows] for name in rows[0]}
