"""What every task shares, shown on one that is made up for the purpose."""

import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console
from torch.export import Dim

import rushlight
from rushlight.cli import terminal
from rushlight.cli.flags import take_flags
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample
from rushlight.compiler.frontend.huggingface.tasks.registry import BUILDERS, Builder
from rushlight.tasks import base, table
from rushlight.tasks.media import files_in
from rushlight.tasks.rewriting import Rewriting
from rushlight.tasks.texts.masks import FillMask
from tests import checkpoints
from tests.tasks.support import compiled


@dataclass(frozen=True)
class Letters(base.Task):
    """Projects the states of a text's letters."""

    TAKES, TOGETHER, RENDERS = "text", 4, (".srt",)

    offset: int

    def answer(self, model, inputs, *, scale: float = 1.0):
        for text in inputs:
            states = model(**self.prepare(model, text))["last_hidden_state"]
            yield {"text": text, "score": scale * float(model.run("finish", states)[0, 0])}

    def render(self, suffix, input, result):
        return input.upper().encode()

    def prepare(self, model, input, query=None):
        if not input.isalpha():
            raise rushlight.InputError("It is not all letters.")
        return tokens_of(input, self.offset)


class Finish(torch.nn.Linear):
    def forward(self, states):
        return super().forward(states.mean(1).tile(4))


def tokens_of(text, offset):
    ids = np.array([[ord(letter) % 5 + offset for letter in text]])
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def plan_letters(subject, offset=1):
    width = subject.model.config.hidden_size
    finish = Finish(4 * width, 64)

    def oracle():
        tokens = {name: torch.from_numpy(x) for name, x in tokens_of("cab", 1).items()}
        return {"text": "cab", "score": float(finish(subject.model(**tokens)[0])[0, 0])}

    method = AddedMethod("finish", finish, (torch.randn(1, 3, width),), ({1: Dim("n", min=1)},))
    return Plan(Letters(offset), [method], [Sample("cab", oracle)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    checkpoints.save_text_model(folder := tmp_path_factory.mktemp("frame") / "bert")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Letters, "__module__", base.__name__)
        patch.setattr(base, "Letters", Letters, raising=False)
        patch.setitem(table.TASKS, "letters", "base:Letters")
        patch.setitem(BUILDERS, "letters", Builder(lambda _: True, plan_letters))
        yield folder


@pytest.fixture(scope="module")
def model(folder):
    return compiled(folder, task="letters", quantize="fp16")


def test_one_input_a_list_and_an_iterator(model):
    texts = ["a", "bc", "def", "gh", "i", "jk"]
    alone = [rushlight.predict(model, text) for text in texts]
    assert [result["text"] for result in alone] == texts
    assert rushlight.predict(model, texts) == alone
    assert rushlight.predict(model, np.array(texts)) == alone
    assert rushlight.predict(model, []) == []
    source = iter(texts)
    assert next(rushlight.predict(model, source)) == alone[0]
    assert list(source) == texts[Letters.TOGETHER :]


def test_options_and_faults_are_named(model):
    single = rushlight.predict(model, "ab")["score"]
    assert rushlight.predict(model, "ab", scale=2)["score"] == 2 * single
    with pytest.raises(rushlight.InputError, match=r"takes no query\. Its options are: scale"):
        rushlight.predict(model, "ab", query="why")
    with pytest.raises(rushlight.InputError, match="index 2: It is not all letters"):
        rushlight.predict(model, ["a", "b", "3", "d"])


def test_a_wrong_answer_refuses_predict_alone(folder, monkeypatch, tmp_path):
    monkeypatch.setitem(BUILDERS, "letters", Builder(lambda _: True, lambda x: plan_letters(x, 2)))
    with pytest.warns(rushlight.CompileWarning, match=r"letters: the result\['score'\] is"):
        program = rushlight.compile(f"hf:{folder}", task="letters", backends="portable")
    program.save(tmp_path / "m.rush")
    model = rushlight.load(tmp_path / "m.rush")
    assert model(**tokens_of("abc", 1))["last_hidden_state"].shape[:2] == (1, 3)
    with pytest.raises(rushlight.InputError, match="does not reproduce this model's letters"):
        rushlight.predict(model, "abc")


def test_outputs_that_the_task_does_not_expect_refuse_predict_alone(folder, monkeypatch):
    monkeypatch.setattr(Letters, "answer", lambda *_: {}["logits"])
    with pytest.warns(rushlight.CompileWarning, match=r"fails on a sample \(KeyError"):
        rushlight.compile(f"hf:{folder}", task="letters", backends="portable")


def test_a_method_that_does_not_compile_refuses_predict_alone(folder, monkeypatch):
    monkeypatch.setattr(Finish, "forward", lambda _, states: torch.special.airy_ai(states[0]))
    with pytest.warns(rushlight.CompileWarning, match=r"(?s)letters.*airy_ai"):
        program = rushlight.compile(f"hf:{folder}", task="letters", backends="portable")
    assert [method.name for method in program.file.methods] == ["forward"]


@pytest.fixture
def run(cli, model, folder):
    return lambda *words, status=0: cli("run", f"{folder}.rush", *words, status=status)


def test_each_input_gets_a_line_of_json_and_a_bad_one_stops_no_other(run, model):
    Path("lines.txt").write_text("ab\n\n12\ncd\n")
    Path("empty.txt").touch()
    ran = run("lines.txt", "empty.txt", "ef", "--json", "--scale", "-2", status=1)
    ab, digits, cd, empty, ef = map(json.loads, ran.out.splitlines())
    assert [ab, cd, ef] == rushlight.predict(model, ["ab", "cd", "ef"], scale=-2)
    assert (digits["input"], empty["input"]) == ("lines.txt:3", "empty.txt")
    assert "error: lines.txt:3: It is not all letters" in ran.err
    assert "error: There is no text in empty.txt" in ran.err


def test_flags_are_the_tasks_own(run, cli, folder):
    assert "takes --scale" in run("ab", "--size=2", status=2).err
    assert "takes a number" in run("ab", "--scale=big", status=2).err
    assert "needs a value" in run("ab", "--scale", status=2).err
    assert "takes no query" in run("ab", "--query", "cd", status=1).err
    assert "--scale" in cli("inspect", f"{folder}.rush").out


def test_a_switch_takes_false_as_its_value_and_not_as_an_input():
    words = ["--do-sample", "false", "--truncation", "a cat"]
    taken = take_flags(words, Rewriting.options())
    assert taken == (["a cat"], {"do_sample": False, "truncation": True})


def test_a_misspelt_folder_is_not_taken_as_a_text(run):
    assert "Cannot read notse/" in run("notse/", status=1).err


def test_links_to_folders_are_followed_but_not_in_circles(tmp_path):
    for name in "notes", "elsewhere":
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").touch()
    (tmp_path / "notes/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(notes := tmp_path / "notes")
    assert files_in(notes) == [notes / "a.txt", notes / "linked/a.txt"]


def test_saving_no_arrays_is_an_error(run, monkeypatch):
    monkeypatch.setattr(Letters, "arrays", lambda self, model, inputs: [{} for _ in inputs])
    assert "gives no arrays for out.npz" in run("ab", "-o", "out.npz", status=1).err


def test_saved_results_carry_the_names_of_a_folders_files(run, model):
    texts = {"notes/9.txt": "abc", "notes/10.txt": "d", "notes/more/1.md": "ef"}
    for name, text in {**texts, "notes/.hidden.txt": "g", "notes/a.png": "h"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert "a.png" in run("notes/", "-o", "out.json").err
    records = [{"input": k, "result": rushlight.predict(model, x)} for k, x in texts.items()]
    assert json.loads(Path("out.json").read_text()) == records

    run("12", "notes/", "-o", "out.npz", status=1)
    with np.load("out.npz") as saved:
        assert saved["names"].tolist() == list(texts)
        for row, text in zip(saved["last_hidden_state"], texts.values(), strict=True):
            states = model(**tokens_of(text, 1))["last_hidden_state"][0]
            np.testing.assert_array_equal(row, np.pad(states, [(0, 3 - len(text)), (0, 0)]))

    run("notes/", "notes/9.txt", "--whole", "-o", "out.srt")
    written = {path.name: path.read_text() for path in Path().glob("*.srt")}
    assert written == {
        "out-9.srt": "ABC",
        "out-10.srt": "D",
        "out-1.srt": "EF",
        "out-9-2.srt": "ABC",
    }
    assert "writes no .png" in run("ab", "-o", "out.png", status=1).err


def test_standard_input_is_answered_before_it_ends(run, monkeypatch, capsys):
    printed = []

    class Pipe(io.StringIO):
        def __iter__(self):
            yield from ["ab\n"] * Letters.TOGETHER
            printed.append(capsys.readouterr().out)

    monkeypatch.setattr(sys, "stdin", Pipe())
    run("-", "--json")
    assert printed[0].count("\n") == Letters.TOGETHER


def test_progress_is_drawn_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(terminal, "_REDRAW_SECONDS", 0)
    assert run("ab", "cd", "--json").err == ""
    screen = Console(file=io.StringIO(), force_terminal=True, _environ={})
    monkeypatch.setattr(terminal, "_messages", screen)
    run("ab", "cd", "--json")
    assert "50%, 1 of 2" in screen.file.getvalue()


def test_a_list_keeps_a_space_that_begins_a_token():
    words = "--targets", " Paris", "--targets=cat, dog"
    assert take_flags(words, FillMask.options()) == ([], {"targets": [" Paris", "cat", "dog"]})
