"""Generation from a small Llama with random weights, whose tokens are single bytes."""

import signal
import subprocess
import sys

import pytest
import torch

import rushlight
from rushlight.cli import main
from tests.captures import CapturedOnce
from tests.checkpoints import save_language_model
from tests.harness import compile_and_load, compile_program
from tests.manual import code_of

CONTEXT = 96


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return folder, *save_language_model(folder)


@pytest.fixture(scope="module")
def source(checkpoint):
    return CapturedOnce(f"hf:{checkpoint[0]}")


@pytest.fixture(scope="module")
def path(checkpoint, source):
    path = checkpoint[0] / "model.rush"
    compile_program(source, context=CONTEXT, check=True).save(path)
    return path


def greedy(checkpoint, tokens, count):
    made = checkpoint[1].generate(torch.tensor([tokens]), max_new_tokens=count, do_sample=False)
    return made[0, len(tokens) :].tolist()


@pytest.mark.parametrize("backend", ["native", "portable", "vulkan"], indirect=True)
def test_greedy_tokens_are_those_of_transformers(checkpoint, source, path, backend):
    if backend != "vulkan":
        model = rushlight.load(path, strict=True, allow_native=backend == "native")
    else:
        model = compile_and_load(source, backend=backend, context=CONTEXT, check=True)
    for prompt in ("A", "Grüße, 世界", "Grüße again"):
        reply = rushlight.generate(model, prompt, max_tokens=24, temperature=0, raw=True)
        text = "".join(reply)
        assert reply.tokens == greedy(checkpoint, reply.prompt_tokens, 24)
        # A character that the limit cut short is left out.
        assert text.rstrip("\ufffd") == checkpoint[2].decode(reply.tokens).rstrip("\ufffd")
    assert set(+model.region_calls) == {backend}


def test_a_chat_applies_the_template_and_reuses_the_cache(checkpoint, path):
    model, messages = rushlight.load(path), [{"role": "user", "content": "hello"}]
    first = rushlight.generate(model, "hello", max_tokens=3, temperature=0)
    assert checkpoint[2].decode(first.prompt_tokens) == "u:hello\na:"
    messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "more"}]
    second = rushlight.generate(model, messages, max_tokens=8, temperature=0)
    assert second.text
    assert second.reused_tokens >= len(first.prompt_tokens)
    assert second.tokens == greedy(checkpoint, second.prompt_tokens, 8)


def test_sampling_stopping_and_the_end_of_the_context(path):
    model = rushlight.load(path)

    def run(**options):
        reply = rushlight.generate(model, "seed", **{"max_tokens": 20, "raw": True, **options})
        list(reply)
        return reply

    assert run(temperature=2, seed=1).tokens == run(temperature=2, seed=1).tokens
    assert run(temperature=2, seed=1).tokens != run(temperature=2, seed=2).tokens
    plain = run(temperature=0).tokens
    assert run(temperature=2, top_k=1).tokens == run(temperature=2, top_p=1e-6).tokens == plain
    stopped = run(temperature=0, stop=plain[5])
    assert (stopped.tokens, stopped.finish_reason) == (plain[: plain.index(plain[5]) + 1], "stop")
    assert run(max_tokens=1000).finish_reason == "context"
    with pytest.raises(rushlight.InputError, match=f"context is {CONTEXT}.*--context"):
        rushlight.generate(model, "x" * (CONTEXT + 1), raw=True)


def test_the_command_prints_the_continuation_alone_without_torch(path):
    script = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None; "
        "from rushlight.cli import main; main()"
    )
    flags = ["--raw", "--temperature", "0", "--max-tokens", "30"]
    command = [sys.executable, "-c", script, "generate", path, "Grüße", *flags]
    done = subprocess.run(command, capture_output=True, check=True)
    expected = rushlight.generate(path, "Grüße", raw=True, temperature=0, max_tokens=30).text
    assert done.stdout.decode() == expected
    assert b"tokens/s" in done.stderr


def test_a_system_message_is_read_from_its_file(path, tmp_path, capsys):
    (file := tmp_path / "system.txt").write_text("Be brief.")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["generate", str(path), "Hello", "--system", str(file), "--max-tokens=1"])
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    count = len(rushlight.generate(path, messages).prompt_tokens)
    assert f"prompt: {count} tokens" in capsys.readouterr().err


def test_ctrl_c_ends_a_chat_cleanly(path, interruptible):
    command = [sys.executable, "-m", "rushlight", "generate", path, "--chat", "--max-tokens=5"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*command, "\N{ZERO WIDTH NO-BREAK SPACE}Привет\r\n"], **pipes
    ) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_the_manuals_example_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chat.rush").symlink_to(path)
    exec(code_of("docs/generation.md"), names := {"rushlight": rushlight})
    assert len(names["reply"].tokens) == 20
