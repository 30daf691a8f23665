"""Resampling, speech to text by CTC and classification of sound, against the pipelines."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
import transformers
from safetensors.torch import load_file, save_file

import rushlight
from benchmarks.models import SPEECH, read_speech
from rushlight.cli.flags import take_flags
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.sound.features import features_of
from rushlight.compiler.frontend.huggingface.tasks.sound import lowered_pieces
from rushlight.tasks.predict import task_of
from rushlight.tasks.sound.listening import Ctc
from tests.tasks.alone import predict_alone
from tests.tasks.hearing import as_json, hear, in_the_core
from tests.tasks.sound_models import save_sound_model
from tests.tasks.support import assert_agrees, compiled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:At least one mel filter")]

SAMPLES, RATE = read_speech()
LENGTHS = 1500, 9000, 9160, 31_000


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


def tone(hertz, rate, count):
    return np.sin(2 * np.pi * hertz * np.arange(count) / rate).astype(np.float32)


def heard(model, source):
    """The samples that reach a model which takes them as they are."""
    return task_of(model).prepare(model, source)["input_values"][0]


def assert_transcribes(model, pipeline):
    for length in LENGTHS:
        assert_agrees(rushlight.predict(model, SAMPLES[:length]), pipeline(SAMPLES[:length]))
    for options in [
        {"return_timestamps": "char"},
        {"return_timestamps": "word", "chunk_length_s": 1},
        {"return_timestamps": "word", "chunk_length_s": 0.75, "stride_length_s": 0.05},
    ]:
        expected = pipeline(SAMPLES, **options)
        assert expected["chunks"]
        assert rushlight.predict(model, SPEECH, **options) == expected


@pytest.fixture(scope="module")
def wav2vec2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound") / "wav2vec2"
    pipeline = save_sound_model(folder, "Wav2Vec2ForCTC")
    weights = load_file(folder / "model.safetensors")
    del weights["wav2vec2.masked_spec_embed"]  # as in the best-known checkpoint
    save_file(weights, folder / "model.safetensors")
    return compiled(folder), pipeline, f"{folder}.rush"


@pytest.fixture(scope="module")
def hubert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound") / "hubert"
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
    pipeline = save_sound_model(folder, "HubertForCTC", extractor, {"do_lower_case": True})
    return compiled(folder), pipeline


def test_channels_are_averaged(hubert, tmp_path):
    channels = SAMPLES[:, None] * np.arange(6, dtype=np.float32) / 5
    soundfile.write(path := tmp_path / "six.wav", channels, RATE, "FLOAT")
    np.testing.assert_allclose(heard(hubert[0], path), SAMPLES / 2, atol=1e-6)


@pytest.mark.parametrize(
    "samples, reason", [(SAMPLES[:0], "holds no sound"), (SAMPLES + np.nan, "not finite")]
)
def test_a_file_with_no_usable_samples_is_named(hubert, tmp_path, samples, reason):
    soundfile.write(path := tmp_path / "talk.wav", samples, RATE, "FLOAT")
    for source, name in (path, r"talk\.wav"), (samples, "The recording"):
        with pytest.raises(rushlight.InputError, match=f"{name} .*{reason}"):
            rushlight.predict(hubert[0], source)


def test_arrays_are_the_models_own_logits(hubert):
    model = hubert[0]
    (saved,) = task_of(model).arrays(model, [SPEECH])
    np.testing.assert_array_equal(saved["logits"], model(SAMPLES[None])["logits"][0])


def test_a_fault_that_is_met_while_reading_is_raised(hubert, tmp_path):
    soundfile.write(path := tmp_path / "talk.flac", SAMPLES, RATE)
    with pytest.raises(rushlight.InputError, match="cut short"):
        rushlight.predict(hubert[0], path.read_bytes()[:-4000])


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000, 96_000, 22_051])
def test_resampling_keeps_a_tone_across_blocks(hubert, rate):
    count = 9 * rate + 17
    found = heard(hubert[0], (tone(3000, rate, count), rate))
    assert len(found) == -(-count * RATE // rate)
    np.testing.assert_allclose(found[80:-80], tone(3000, RATE, len(found))[80:-80], atol=2e-4)


def test_resampling_drops_what_would_alias(hubert):
    assert abs(heard(hubert[0], (tone(8600, 44_100, 9000), 44_100))[80:-80]).max() < 3e-4
    with pytest.raises(rushlight.InputError, match="too short"):
        heard(hubert[0], (np.ones(1, np.float32), 44_100))


def test_models_transcribe(wav2vec2, hubert):
    assert_transcribes(*wav2vec2[:2])
    assert_transcribes(*hubert)


def test_the_core_alone_takes_samples_in_each_form(wav2vec2):
    model, _, file = wav2vec2
    options, shares = {"return_timestamps": "char", "chunk_length_s": 1}, []
    stereo = (np.stack([SAMPLES, SAMPLES[::-1]], 1) * 2**14).astype(np.int16)
    floats = stereo / np.float32(2**15)
    expected = as_json(rushlight.predict(model, (stereo, 22_050), **options))
    with in_the_core(file) as alone:
        for form in stereo, floats.T.copy(), floats.mean(1), np.split(floats, [1, 3, 9000]):
            assert (
                hear(alone, form, options, sample_rate=22_050, progress=shares.append) == expected
            )
        assert shares == [1, 1, 1]
        for samples, fields, reason in [
            (SAMPLES.astype(np.float64), {}, "float32 or int16"),
            (SAMPLES[None, None], {}, "of the shape"),
            (SAMPLES, {"sample_rate": 44}, "from 1,000 to 768,000, not 44"),
            ([SAMPLES], {"read": lambda block: None}, "holds no sound"),
        ]:
            with pytest.raises(rushlight.InputError, match=reason):
                hear(alone, samples, **fields)


def test_the_core_survives_faults(hubert):
    clip, options = (
        (SAMPLES[9000:11_000], 12_000),
        {"return_timestamps": "word", "chunk_length_s": 0.1},
    )
    expected = as_json(rushlight.predict(hubert[0], [clip], **options))
    assert predict_alone(hubert[0], [clip], "harshly", **options).results == expected


@pytest.mark.parametrize("pieces", ["ÄİB", "ΟΔΣ"])
def test_any_alphabet_is_put_in_lower_case(pieces):
    spelling = {"delimiter": "|", "space": " ", "lowercase": True, "cleans_spaces": False}
    older = Ctc(RATE, 1, None, 320, [None, "|", *pieces], **spelling)
    for task in older, replace(older, lowered=lowered_pieces(older.pieces)):
        assert task.spell([1, 2, 2, 3, 4, 0, 4, 1]) == f"{pieces}{pieces[-1]}".lower()


def test_a_long_recording_is_chunked_in_flat_memory(wav2vec2, tmp_path):
    model, pipeline, file = wav2vec2
    samples = np.tile(SAMPLES, 22)
    assert rushlight.predict(model, samples) == pipeline(samples, chunk_length_s=30)

    peaks = []
    for repeats in (10, 60):
        soundfile.write(path := tmp_path / "long.wav", np.tile(SAMPLES, repeats), 22_050)
        shares = []
        tracemalloc.start()
        rushlight.predict(model, path, chunk_length_s=5, progress=shares.append)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert shares == sorted(shares) and shares[-1] == 1

    blocks = [SAMPLES] * 150
    with in_the_core(file, max_memory=sum(block.nbytes for block in blocks) // 2) as alone:
        assert hear(alone, blocks, {"chunk_length_s": 5}, sample_rate=22_050)["text"]
        with pytest.raises(rushlight.ExecutionError, match="memory"):
            hear(alone, blocks, {"chunk_length_s": 0}, sample_rate=22_050)


def test_words_become_subtitles(wav2vec2):
    result = rushlight.predict(wav2vec2[0], SPEECH, return_timestamps=True)
    cues = task_of(wav2vec2[0]).render(".srt", SPEECH, result).decode().strip().split("\n\n")
    assert " ".join(cue.splitlines()[2] for cue in cues).split() == result["text"].split()


def test_the_flag_for_timestamps_may_have_a_value():
    for words, value in (["char", "a.wav"], "char"), (["a.wav"], True):
        found = take_flags(["--return-timestamps", *words], Ctc.options())
        assert found == (["a.wav"], {"return_timestamps": value})


def test_what_ctc_refuses(wav2vec2):
    model, pipeline, _ = wav2vec2
    assert rushlight.predict(model, SAMPLES[:388]) == pipeline(SAMPLES[:388])
    with pytest.raises(rushlight.InputError, match=r"too short.* 24\.2 milliseconds"):
        rushlight.predict(model, SAMPLES[:387])
    with pytest.raises(rushlight.InputError, match="more than twice"):
        rushlight.predict(model, SPEECH, chunk_length_s=2, stride_length_s=1)
    with pytest.raises(rushlight.InputError, match="number of seconds"):
        rushlight.predict(model, SPEECH, chunk_length_s=-1)


@pytest.mark.large
@pytest.mark.parametrize(
    "name, settings",
    [
        ("Data2VecAudioForCTC", {}),
        ("WavLMForCTC", {"spelling": {"clean_up_tokenization_spaces": True}}),
        ("Wav2Vec2BertForCTC", {}),
        ("Wav2Vec2ConformerForCTC", {}),
        ("UniSpeechSatForCTC", {"feat_extract_norm": "layer", "do_stable_layer_norm": True}),
    ],
)
def test_other_models_transcribe(tmp_path, name, settings):
    pipeline = save_sound_model(tmp_path / "m", name, **settings)
    assert_transcribes(compiled(tmp_path / "m"), pipeline)


@pytest.mark.parametrize(
    "name, settings",
    [
        ("ASTForAudioClassification", {"problem_type": "multi_label_classification"}),
        ("WhisperForAudioClassification", {}),
        large("Wav2Vec2ForSequenceClassification", {"use_weighted_layer_sum": True}),
        large("Wav2Vec2BertForSequenceClassification", {"problem_type": "regression"}),
    ],
)
def test_classification(tmp_path, name, settings):
    pipeline = save_sound_model(tmp_path / "m", name, **settings)
    model, clips = compiled(tmp_path / "m"), [SAMPLES[:length] for length in LENGTHS]
    assert_agrees(rushlight.predict(model, clips), pipeline(clips))
    options = {"top_k": 2, "function_to_apply": "none"}
    assert_agrees(rushlight.predict(model, clips[1], **options), pipeline(clips[1], **options))
    with in_the_core(tmp_path / "m.rush") as alone:
        assert hear(alone, clips[1], options) == rushlight.predict(model, clips[1], **options)
    if not name.startswith("Wav2Vec2"):
        with pytest.warns(UserWarning, match=r"speech\.wav is longer than the 2 seconds"):
            assert_agrees(rushlight.predict(model, SPEECH), pipeline(SAMPLES))


@pytest.mark.large
def test_an_adapters_strides_count_in_timestamps(tmp_path):
    """The pipeline leaves them out, and so gives times that are too early."""
    settings = {"add_adapter": True, "num_adapter_layers": 1, "adapter_stride": 2}
    pipeline = save_sound_model(tmp_path / "m", "Wav2Vec2ForCTC", **settings)
    expected = pipeline(SAMPLES, return_timestamps="char")
    for chunk in expected["chunks"]:
        chunk["timestamp"] = tuple(2 * time for time in chunk["timestamp"])
    assert rushlight.predict(compiled(tmp_path / "m"), SPEECH, return_timestamps="char") == expected


@pytest.mark.large
def test_a_callers_own_examples_keep_the_task(tmp_path):
    pipeline = save_sound_model(tmp_path / "m", "HubertForCTC")
    rows = np.stack([SAMPLES[:4000], SAMPLES[4000:8000]])
    examples = {"input_values": rows, "attention_mask": np.ones(rows.shape, np.int64)}
    assert_transcribes(compiled(tmp_path / "m", kwargs=examples), pipeline)


@pytest.mark.large
def test_a_file_of_one_length_names_a_recording_of_another(tmp_path):
    pipeline = save_sound_model(tmp_path / "m", "HubertForCTC")
    rows = np.stack([SAMPLES[:4000]] * 2)
    model = compiled(tmp_path / "m", kwargs={"input_values": rows}, dynamic_shapes={}, check=False)
    assert rushlight.predict(model, rows[0]) == pipeline(rows[0])
    with pytest.raises(rushlight.InputError, match=r"speech\.wav does not fit .*4000"):
        rushlight.predict(model, SPEECH)


@pytest.mark.large
def test_a_model_that_branches_on_its_length_still_compiles(tmp_path):
    save_sound_model(tmp_path / "m", "SEWForCTC")
    with pytest.warns(rushlight.CompileWarning, match="automatic-speech-recognition"):
        program = rushlight.compile(f"hf:{tmp_path / 'm'}", backends="portable")
    program.save(tmp_path / "m.rush")
    assert rushlight.load(tmp_path / "m.rush")(SAMPLES[None, :RATE])["logits"].shape == (1, 49, 10)


@pytest.mark.large
def test_a_module_of_ones_own_classifies(tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(1, 3, 400, 160), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool1d(1)
    module = torch.nn.Sequential(torch.nn.Unflatten(1, (1, -1)), *layers, torch.nn.Flatten()).eval()
    extractor, labels = transformers.Wav2Vec2FeatureExtractor(), ["a", "b", "c"]
    task = {"task": "audio-classification", "processor": extractor, "labels": labels}
    rushlight.compile(module, backends="portable", **task).save(tmp_path / "m.rush")
    features = extractor(SAMPLES, sampling_rate=RATE, return_tensors="pt")["input_values"]
    scores = sorted(zip(module(features)[0].softmax(0).tolist(), labels, strict=True), reverse=True)
    expected = [{"score": score, "label": label} for score, label in scores]
    assert_agrees(rushlight.predict(rushlight.load(tmp_path / "m.rush"), SPEECH), expected)


def test_features_that_are_not_reproduced_are_refused():
    with pytest.raises(UnfollowedError, match="WhisperFeatureExtractor"):
        features_of(transformers.WhisperFeatureExtractor(chunk_length=2, dither=0.01))


@pytest.mark.large
def test_pretrained_wav2vec2(tmp_path):
    name = "facebook/wav2vec2-base-960h"
    rushlight.compile(f"hf:{name}").save(tmp_path / "m.rush")
    model, pipeline = (
        rushlight.load(tmp_path / "m.rush"),
        transformers.pipeline("automatic-speech-recognition", name),
    )
    assert_transcribes(model, pipeline)
    finer = np.fft.irfft(np.fft.rfft(SAMPLES), 3 * len(SAMPLES)) * 3
    soundfile.write(path := tmp_path / "talk.mp3", np.stack([finer, finer], 1), 3 * RATE)
    assert rushlight.predict(model, path)["text"].startswith("THE LITTLE LIGHT WAS BURNING")
