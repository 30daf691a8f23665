import json
import subprocess
import sys

import pytest
import transformers

from benchmarks.models import SPEECH, WHISPER
from examples.whisper.audio import SAMPLE_RATE, read_wav
from examples.whisper.export import export
from tests import checkpoints
from tests.needs import ROOT, need_model

DEVICE_SCRIPT = """
import json, sys
from pathlib import Path

sys.modules["torch"] = sys.modules["transformers"] = None
from examples.whisper import transcribe as example
from examples.whisper.transcribe import Tokenizer, read_wav, rushlight, transcribe

example.MOST_TOKENS = int(sys.argv[3])
path, samples = Path(sys.argv[1]), read_wav(Path(sys.argv[2]))
model = rushlight.load(path, strict=True)
tokenizer = Tokenizer.from_file(str(path.with_suffix(".tokenizer.json")))
earlier = transcribe(model, tokenizer, samples[:16000])
tokens = transcribe(model, tokenizer, samples)
print(json.dumps([model.methods, earlier, tokens, model.region_calls]))
"""


def test_a_small_whisper_gives_the_tokens_of_transformers_without_torch(tmp_path):
    need_model(WHISPER)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    halves = {f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()}
    config = transformers.AutoConfig.from_pretrained(
        WHISPER, d_model=16, max_target_positions=20, init_std=0.5, **halves
    )
    generation = transformers.GenerationConfig.from_pretrained(WHISPER, max_length=20)
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    model_class = transformers.WhisperForConditionalGeneration
    checkpoints.save(tmp_path, model_class, config, generation, processor)
    assert transcript(str(tmp_path), tmp_path)


@pytest.mark.large
def test_whisper_transcribes_as_transformers_does_without_torch(tmp_path):
    need_model(WHISPER)
    assert "window" in transcript(WHISPER, tmp_path)


def transcript(name, tmp_path):
    """The example's, once it is known to be that of transformers."""
    export(tmp_path / "whisper.rush", name)
    eager = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    arguments = tmp_path / "whisper.rush", SPEECH, str(eager.config.max_target_positions)
    command = [sys.executable, "-c", DEVICE_SCRIPT, *arguments]
    methods, earlier, tokens, calls = json.loads(subprocess.check_output(command, cwd=ROOT))

    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(read_wav(SPEECH), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    generated = eager.generate(**features, do_sample=False, return_dict_in_generate=True)
    assert tokens == generated["sequences"][0].tolist()
    assert methods == ["encode", "decode"]
    assert calls == {"native": len(earlier) + len(tokens)}
    return processor.decode(tokens, skip_special_tokens=True)
