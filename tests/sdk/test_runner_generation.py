"""`rushlight-run --prompt` gives transformers' text, and that of `rushlight generate`."""

import json
import os
import re
import signal
import subprocess
import time
from fcntl import F_GETPIPE_SZ, fcntl
from pathlib import Path

import pytest
import transformers

import rushlight
from tests.checkpoints import save_language_model
from tests.harness import compile_program
from tests.needs import need_model
from tests.sdk.running import PLATFORMS_FOR_TASKS, rushlight_run

PROMPT, CONTEXT = "Zoë's 灯 is", 96


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    original, tokenizer = save_language_model(folder, initializer_range=0.3)
    compile_program(f"hf:{folder}", backend="portable", context=CONTEXT).save(folder / "a.rush")
    return folder, original, tokenizer


@pytest.fixture
def both(llama):
    return rushlight_run(llama[0], "a.rush"), rushlight.load(llama[0] / "a.rush")


def said(runner, *words, typed=""):
    """Its standard output to the byte, and its standard error."""
    outcome = runner.start(*words, input=typed.encode(), encoding=None)
    assert outcome.returncode == 0, outcome
    return outcome.stdout.decode(), outcome.stderr.decode()


def assert_greedy(runner, original, tokenizer, prompt, count):
    turn = [{"role": "user", "content": prompt}]
    asked = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
    for flags, tokens in ([], asked), (["--raw"], tokenizer(prompt, return_tensors="pt")):
        made = original.generate(tokens["input_ids"], max_new_tokens=count, do_sample=False)
        length = tokens["input_ids"].shape[1]
        words = "--prompt", prompt, "--temperature", 0, "--max-tokens", count, *flags
        text, notes = said(runner, *words)
        expected = tokenizer.decode(made[0, length:], skip_special_tokens=True)
        assert text == expected.rstrip("\ufffd")  # a character that the limit cut short is left out
        assert f"prompt: {length} tokens, " in notes and "tokens/s" in notes


@pytest.mark.parametrize("platform", PLATFORMS_FOR_TASKS)
def test_greedy_text_is_that_of_transformers(llama, platform):
    assert_greedy(rushlight_run(llama[0], "a.rush", platform=platform), *llama[1:], PROMPT, 40)


@pytest.mark.large
def test_greedy_text_of_a_real_model(tmp_path):
    need_model(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    compile_program(f"hf:{name}", backend="portable", context=256).save(tmp_path / "a.rush")
    original = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = "Café, 猫 and 🕯️: what is a rushlight?"
    assert_greedy(rushlight_run(tmp_path, "a.rush"), original, tokenizer, prompt, 40)


def test_draws_and_stops_are_pythons(both):
    runner, model = both
    options = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "seed": 7, "max_tokens": 50}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    whole = "".join(rushlight.generate(model, PROMPT, **options))
    assert said(runner, "--prompt", "-", *flags, typed=PROMPT)[0] == whole
    stop = next(x for x in whole[5:] if x.isalnum() and x not in whole[:5])
    stopped, _ = said(runner, "--prompt", PROMPT, *flags, "--stop", "--help", "--stop", stop)
    assert stopped == whole.partition(stop)[0]


def test_a_chat_says_when_it_drops_old_turns(both):
    runner, model = both
    turns, chat = [f"turn {n} é" for n in range(6)], rushlight.Chat(model, "Be brief.")
    replies = ["".join(chat.say(turn, max_tokens=6)) + "\n" for turn in turns]
    words = "--chat", "--system", "Be brief.", "--max-tokens", 6, "--prompt", turns[0]
    text, notes = said(runner, *words, typed="\n\n".join(turns[1:]))
    assert text == "".join(replies)
    assert "cached" in notes and "oldest messages were dropped" in notes


def test_output_fits_a_schema(both):
    runner, _ = both
    schema = {"properties": {"lit": {"type": "boolean"}}, "required": ["lit"], "type": "object"}
    (runner.folder / "lit.json").write_text(json.dumps(schema | {"additionalProperties": False}))
    text, _ = said(runner, "--prompt", PROMPT, "--schema", "lit.json")
    assert json.loads(text) in ({"lit": True}, {"lit": False})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--prompt two words", "Put the prompt in quotes"),
        ("--prompt a --temperature warm", "--temperature takes a number"),
        ("--prompt a --top-p 7", "top_p must be"),
        ("--prompt absent.txt", "No such file"),
        ("--prompt a -o out", "do not go with"),
        ("--prompt - --chat", "only once"),
        ("--prompt a --raw --system b", "raw"),
        ("--chat --raw", "raw"),
        ("--system a", "need --prompt"),
    ],
)
def test_a_mistaken_command_is_explained(both, words, cause):
    outcome = both[0].start(*words.split(), input="a")
    assert (outcome.returncode, outcome.stdout) == (1, "") and cause in outcome.stderr


def handles_ctrl_c(job):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{job.pid}/status").read_text())[1]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


def test_ctrl_c_cancels_a_reply(both, interruptible):
    """Its pipe is full, so it cannot finish before the signal."""
    (runner, _), (reading, writing) = both, os.pipe()
    filled = os.write(writing, bytes(fcntl(writing, F_GETPIPE_SZ)))
    streams = {"stdout": writing, "stderr": subprocess.PIPE, "cwd": runner.folder}
    with subprocess.Popen([*runner.command, "--prompt", "a"], **streams) as job:
        os.close(writing)
        while job.poll() is None and not handles_ctrl_c(job):
            time.sleep(0.01)
        job.send_signal(signal.SIGINT)
        with open(reading, "rb") as output:
            assert len(output.read()) - filled < CONTEXT // 2
        assert (job.stderr.read(), job.wait()) == (b"rushlight-run: Interrupted.\n", 130)
