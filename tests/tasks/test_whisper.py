"""Whisper's task, against transformers' pipeline."""

import signal
from dataclasses import replace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import soundfile
import tokenizers
import transformers

import rushlight
from benchmarks.models import SPEECH, WHISPER, read_speech
from rushlight.cli import main
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tasks.whisper import read_task
from rushlight.runtime.library import open_core
from rushlight.tasks.predict import task_of
from rushlight.tasks.sound.subtitles import Cue, cues_of, in_lines, subrip
from tests import checkpoints
from tests.needs import need_model
from tests.tasks.alone import predict_alone
from tests.tasks.hearing import as_json, hear, in_the_core
from tests.tasks.support import compiled

RATE, WINDOW = 16000, 30 * 16000
REREAD = 5 * WINDOW + 7000
"""So many samples have more levels than the core keeps."""
MARKERS = "endoftext startoftranscript en fr de translate transcribe startofprev notimestamps"
END, START, ENGLISH, FRENCH, GERMAN, TRANSLATE, TRANSCRIBE, PREVIOUS, UNTIMED = range(256, 265)
MULTILINGUAL = {
    "is_multilingual": True,
    "lang_to_id": {"<|en|>": ENGLISH, "<|fr|>": FRENCH, "<|de|>": GERMAN},
    "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
    "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
    "no_timestamps_token_id": UNTIMED,
    "max_initial_timestamp_index": 50,
}
ENGLISH_ONLY = {
    "is_multilingual": False,
    "forced_decoder_ids": [[1, UNTIMED]],
    "no_timestamps_token_id": UNTIMED,
    "return_timestamps": True,
    "num_beams": 1,
    "repetition_penalty": 1.5,
}


def save(folder, bands=80, layers=1, seconds=30, **settings):
    """A Whisper whose words are bytes. Gives transformers' pipeline for it."""
    markers = [f"<|{name}|>" for name in MARKERS.split()]
    names = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *markers]
    tokenizer = transformers.WhisperTokenizer(
        vocab={name: n for n, name in enumerate(names)}, merges=[], extra_special_tokens=markers
    )
    ends = {"eos_token_id": END, "bos_token_id": END, "pad_token_id": END}
    ends |= {"decoder_start_token_id": START, "begin_suppress_tokens": [END]}
    sizes = {"layers": layers, "attention_heads": 2, "ffn_dim": 24}
    config = transformers.WhisperConfig(
        vocab_size=UNTIMED + 1502,
        num_mel_bins=bands,
        d_model=16,
        max_source_positions=50 * seconds,
        max_target_positions=24,
        init_std=0.5,
        tie_word_embeddings=False,
        **{f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()},
        **ends,
    )
    bans = {"suppress_tokens": [5, *range(START, UNTIMED)], "max_length": 12}
    generation = transformers.GenerationConfig(**ends | bans | settings)
    extractor = transformers.WhisperFeatureExtractor(feature_size=bands, chunk_length=seconds)
    model_class = transformers.WhisperForConditionalGeneration
    model = checkpoints.save(folder, model_class, config, tokenizer, extractor)
    # As in a trained model, the many times must not always outweigh the words.
    model.model.decoder.layer_norm.weight.data[0] = 0
    model.model.decoder.layer_norm.bias.data[0] = 1
    model.proj_out.weight.data[:, 0] = 0
    model.proj_out.weight.data[UNTIMED:, 0], model.proj_out.weight.data[END, 0] = -1.5, 2
    model.save_pretrained(folder)
    generation.save_pretrained(folder)
    return transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")


def babble(length):
    """The recording, over and over at other speeds and levels. Its loudest part is its last."""
    samples, _ = read_speech()
    time = np.linspace(0, 1, length)
    places = (length * time * (0.8 + 0.2 * time)).astype(int) % len(samples)
    return (samples[places] * (0.1 + time)).astype(np.float32)


@pytest.fixture(scope="module")
def multilingual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    pipeline = save(folder, **MULTILINGUAL)
    return compiled(folder), pipeline, f"{folder}.rush"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_language": True},
        {"language": "French", "return_timestamps": True, "return_language": True},
        {"task": "translate", "num_beams": 1},
        {"language": "de", "task": "translate", "num_beams": 2, "max_new_tokens": 7},
    ],
    ids=str,
)
def test_a_short_recording_gives_what_the_pipeline_does(multilingual, options):
    model, pipeline, _ = multilingual
    result = rushlight.predict(model, SPEECH, **options)
    assert result == pipeline(read_speech()[0], **options)
    assert result["text"]


@pytest.mark.parametrize(("length", "beams"), [(WINDOW + 170, 5), (1_234_567, 5), (REREAD, 1)])
def test_a_long_one_needs_no_flag_and_has_the_pipelines_times(multilingual, length, beams):
    model, pipeline, _ = multilingual
    sound = babble(length)
    expected = pipeline(sound, return_timestamps=True, num_beams=beams)
    assert len(expected["chunks"]) > 1
    assert rushlight.predict(model, sound, return_timestamps=True, num_beams=beams) == expected
    assert rushlight.predict(model, sound, num_beams=beams) == {"text": expected["text"]}


@pytest.mark.parametrize(
    "length", [1, WINDOW - 1, WINDOW + 1, WINDOW + 160, 2 * WINDOW + 199, REREAD]
)
def test_each_window_has_the_features_of_the_whole_recording(multilingual, length):
    model, pipeline, _ = multilingual
    sound = babble(length) + np.random.default_rng(0).normal(0, 1e-2, length).astype(np.float32)
    whole = {"truncation": False, "padding": "longest"} if length > WINDOW else {}
    expected = pipeline.feature_extractor(sound, sampling_rate=RATE, **whole)["input_features"]
    padded = np.pad(expected[0], [(0, 0), (0, -expected.shape[-1] % 3000)])
    windows, usual = [], model.run

    def run(method, *arguments):
        if method == "forward":
            windows.append(arguments[0][0].copy())
        return usual(method, *arguments)

    # Each window then holds only the time 0, and so the next begins a whole window later.
    task = replace(task_of(model), markers=replace(task_of(model).markers, latest_start=0))
    with patch.object(model, "run", run):
        task.answer(model, [sound], language="en", return_timestamps=True, max_new_tokens=1)
    np.testing.assert_allclose(np.hstack(windows), padded, atol=1e-4)


def test_the_core_alone_gives_the_same_whether_or_not_it_can_rewind(multilingual):
    model, _, file = multilingual
    options = {"return_timestamps": True, "return_language": True, "return_segments": True}
    sound, shares = babble(REREAD), []
    expected, blocks = as_json(rushlight.predict(model, sound, **options)), np.array_split(sound, 9)
    with in_the_core(file) as alone:
        assert hear(alone, sound, options, progress=shares.append) == expected
        assert hear(alone, blocks, options, rewind=None) == expected
        with pytest.raises(rushlight.InputError, match="holds no sound"):
            hear(alone, blocks, options, rewind=lambda: None)
    assert len(shares) > 5 and shares == sorted(shares) and shares[-1] == 1


@pytest.mark.large
def test_the_core_survives_faults(tmp_path):
    """A short window makes each of its thousand runs brief."""
    save(tmp_path, seconds=1, **MULTILINGUAL)
    options = {
        "return_language": True,
        "return_segments": True,
        "num_beams": 2,
        "max_new_tokens": 3,
    }
    model, clip = compiled(tmp_path, check=False), (babble(3000), 12_000)
    expected = as_json(rushlight.predict(model, [clip], **options))
    assert predict_alone(model, [clip], "harshly", **options).results == expected


def test_a_long_transcription_can_be_stopped(multilingual, interruptible):
    model, _, file = multilingual
    sound, usual = babble(2 * WINDOW), rushlight.predict(model, SPEECH)
    with pytest.raises(rushlight.CancelledError):
        rushlight.predict(model, sound, progress=lambda share: model.cancel())
    with pytest.raises(KeyboardInterrupt):
        rushlight.predict(model, sound, progress=lambda share: signal.raise_signal(signal.SIGINT))
    assert rushlight.predict(model, SPEECH) == usual
    with in_the_core(file) as alone:
        with pytest.raises(rushlight.CancelledError):
            hear(alone, sound, progress=lambda share: open_core().rushlight_cancel(alone))
        assert hear(alone, read_speech()[0]) == usual


def test_an_interrupted_step_is_undone_before_any_method_runs(multilingual):
    model, spy = multilingual[0], Mock()

    def run(method, *arguments):
        if method == "decode":
            raise KeyboardInterrupt
        return type(model).run(model, method, *arguments)

    with patch.object(model, "run", run), pytest.raises(KeyboardInterrupt):
        rushlight.predict(model, SPEECH)
    spy.run.side_effect, spy.reset.side_effect = model.run, model.reset
    with patch.multiple(model, run=spy.run, reset=spy.reset):
        rushlight.predict(model, SPEECH, max_new_tokens=1)
    assert [name for name, *_ in spy.mock_calls[:2]] == ["reset", "run"]


def test_the_encoder_alone_says_that_it_hears_only_one_window(multilingual):
    model = multilingual[0]
    with pytest.warns(UserWarning, match="longer than the 30 seconds"):
        inputs = task_of(model).prepare(model, babble(WINDOW + 160))
    assert model(**inputs)["last_hidden_state"].shape == (1, 1500, 16)


def test_segments_have_the_times_that_generate_gives(multilingual):
    model, pipeline, _ = multilingual
    sound = babble(1_500_000)
    features = pipeline.feature_extractor(
        sound, sampling_rate=RATE, truncation=False, padding="longest", return_tensors="pt"
    )
    generated = pipeline.model.generate(**features, return_timestamps=True, return_segments=True)
    segments = rushlight.predict(model, sound, return_segments=True, num_beams=1)["segments"]
    assert segments == [
        {
            "timestamp": (round(float(segment["start"]), 2), round(float(segment["end"]), 2)),
            "text": pipeline.tokenizer.decode(segment["tokens"], skip_special_tokens=True),
        }
        for segment in generated["segments"][0]
    ]


def test_the_command_writes_subtitles_of_a_stereo_mp3(multilingual, tmp_path):
    model, _, file = multilingual
    sound, subtitles = tmp_path / "talk.mp3", tmp_path / "talk.srt"
    soundfile.write(sound, babble(200_000)[:, None] * [1, 0.5], 22050)
    with pytest.raises(SystemExit) as stop:
        main(["run", file, str(sound), "--language", "fr", "-o", str(subtitles)])
    assert not stop.value.code
    segments = rushlight.predict(model, sound, language="fr", return_segments=True)["segments"]
    assert subtitles.read_bytes() == subrip(cues_of(segments)) != b""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "klingon"}, "knows no language 'klingon'.*de, en, fr"),
        ({"language": "spanish"}, "knows no language 'spanish'"),
        ({"task": "sing"}, "must be transcribe or translate"),
        ({"return_timestamps": "word"}, "its words have none"),
        ({"num_beams": 6}, "from 1 to 5"),
        ({"max_new_tokens": 0}, "from 1 to 24"),
    ],
)
def test_a_bad_option_is_named(multilingual, options, message):
    with pytest.raises(rushlight.InputError, match=message):
        rushlight.predict(multilingual[0], SPEECH, **options)


def with_settings(folder, **settings):
    """The task and the pipeline for the weights of `multilingual`, which need no second compile."""
    pipeline = save(folder, **settings)
    return read_task(Checkpoint(str(folder)), pipeline.model, pipeline.feature_extractor), pipeline


@pytest.mark.parametrize(
    "settings",
    [
        {"language": "german", "task": "translate", "num_beams": 4, "length_penalty": 0.0},
        {"forced_decoder_ids": None, "max_length": None, "max_new_tokens": 9},
        {"forced_decoder_ids": [[1, FRENCH], [2, TRANSLATE], [3, UNTIMED]], "num_beams": 3},
    ],
    ids=str,
)
def test_a_tuned_models_settings_are_followed(multilingual, tmp_path, settings):
    task, pipeline = with_settings(tmp_path, **MULTILINGUAL | settings)
    for options in ({"return_language": True}, {"language": "en", "return_timestamps": True}):
        (result,) = task.answer(multilingual[0], [SPEECH], **options)
        assert result == pipeline(read_speech()[0], **options)


def test_an_english_model_follows_its_saved_settings_and_takes_no_language(multilingual, tmp_path):
    task, pipeline = with_settings(tmp_path, **ENGLISH_ONLY)
    sound = babble(700_000)
    assert task.answer(multilingual[0], [sound]) == [pipeline(sound)]
    with pytest.raises(rushlight.InputError, match="takes no language or task"):
        task.answer(multilingual[0], [sound], language="en")


@pytest.mark.large
def test_a_deeper_model_with_more_bands_and_no_beams(tmp_path):
    pipeline, sound = save(tmp_path, bands=128, layers=2, **ENGLISH_ONLY), babble(700_000)
    assert rushlight.predict(compiled(tmp_path), sound) == pipeline(sound)


def test_a_model_with_older_settings_hears_only_one_window(multilingual, tmp_path):
    task, pipeline = with_settings(tmp_path, forced_decoder_ids=[[1, FRENCH], [2, TRANSCRIBE]])
    assert task.answer(multilingual[0], [SPEECH]) == [pipeline(read_speech()[0])]
    with pytest.raises(rushlight.InputError, match="need a no_timestamps_token_id"):
        task.answer(multilingual[0], [babble(2 * WINDOW)])


def test_a_setting_that_is_not_followed_is_named(tmp_path):
    with pytest.raises(UnfollowedError, match="sets condition_on_prev_tokens to True"):
        with_settings(tmp_path, condition_on_prev_tokens=True, **MULTILINGUAL)


def test_words_are_joined_into_subtitles_until_a_pause():
    words = [("a", 0, 1), (" \n", 1, 1), ("light\n\nburns", 1.25, 2), ("on", 3661, 3661.9996)]
    cues = [*in_lines(cues_of({"text": text, "timestamp": times} for text, *times in words))]
    assert cues == [Cue("a light burns", 0, 2), Cue("on", 3661, 3661.9996)]
    assert subrip(cues) == (
        b"1\n00:00:00,000 --> 00:00:02,000\na light burns\n\n"
        b"2\n01:01:01,000 --> 01:01:02,000\non\n\n"
    )


@pytest.mark.large
def test_whisper_tiny_hears_what_the_pipeline_does(tmp_path):
    need_model(WHISPER)
    rushlight.compile(f"hf:{WHISPER}").save(tmp_path / "ears.rush")
    model = rushlight.load(tmp_path / "ears.rush", strict=True)
    pipeline = transformers.pipeline("automatic-speech-recognition", WHISPER, device="cpu")
    samples, rate = read_speech()
    soundfile.write(tmp_path / "talk.mp3", np.repeat(samples, 3)[:, None] * [1, 0.5], 3 * rate)
    result = rushlight.predict(model, tmp_path / "talk.mp3")
    assert result == pipeline(samples)
    assert "light was burning" in result["text"]
    twice = np.concatenate([samples, np.zeros(WINDOW, np.float32), samples])
    options = {"return_timestamps": True, "return_language": True}
    assert rushlight.predict(model, twice, **options) == pipeline(twice, **options)
