import json
import subprocess
import sys

import transformers

from benchmarks.models import SPEECH, WHISPER
from examples.whisper.audio import SAMPLE_RATE, read_wav
from examples.whisper.export import export
from tests.needs import ROOT, need_model

DEVICE_SCRIPT = """
import json, sys
from pathlib import Path

sys.modules["torch"] = sys.modules["transformers"] = None
from examples.whisper.transcribe import Tokenizer, read_wav, rushlight, transcribe

path, samples = Path(sys.argv[1]), read_wav(Path(sys.argv[2]))
model = rushlight.load(path, strict=True)
tokenizer = Tokenizer.from_file(str(path.with_suffix(".tokenizer.json")))
earlier = transcribe(model, tokenizer, samples[:16000])
tokens = transcribe(model, tokenizer, samples)
print(json.dumps([model.methods, earlier, tokens, model.region_calls]))
"""


def test_whisper_transcribes_as_transformers_does_without_torch(tmp_path):
    need_model(WHISPER)
    export(tmp_path / "whisper.rush")
    command = [sys.executable, "-c", DEVICE_SCRIPT, tmp_path / "whisper.rush", SPEECH]
    methods, earlier, tokens, calls = json.loads(subprocess.check_output(command, cwd=ROOT))

    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    features = processor(read_wav(SPEECH), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    eager = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    generated = eager.generate(**features, do_sample=False, return_dict_in_generate=True)
    assert tokens == generated["sequences"][0].tolist()
    assert "window" in processor.decode(tokens)
    assert methods == ["encode", "decode"]
    assert calls == {"native": len(earlier) + len(tokens)}
