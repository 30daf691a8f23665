"""What every task shares, shown on one that is made up for the purpose."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.export import Dim

import rushlight
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample
from rushlight.compiler.frontend.huggingface.tasks.registry import BUILDERS, Builder
from rushlight.tasks import base, table
from tests import checkpoints
from tests.tasks.support import compiled


@dataclass(frozen=True)
class Letters(base.Task):
    """Projects the states of a text's letters."""

    TAKES, TOGETHER = "text", 4

    offset: int

    def answer(self, model, inputs, *, scale: float = 1.0):
        for text in inputs:
            states = model(**self.prepare(model, text))["last_hidden_state"]
            yield {"text": text, "score": scale * float(model.run("finish", states)[0, 0])}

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
