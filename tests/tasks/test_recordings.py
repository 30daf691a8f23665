"""Recordings as people have them: their formats, their faults and their forms in Python."""

import io
import signal

import numpy as np
import pytest
import soundfile

import rushlight
from benchmarks.models import read_speech
from rushlight.tasks.sound.files import SoundFile
from rushlight.tasks.sound.recording import open_recording

SPEECH, RATE = read_speech()
SPEECH = np.tile(SPEECH, 2)


def encoded(format, subtype=None, samples=SPEECH, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format)
    return file.getvalue()


def heard(source):
    """With a column for each channel. A second reading must give the same."""
    with open_recording(source) as recording:
        first, second = (np.concatenate(list(recording.blocks())) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    return first, recording.rate


@pytest.mark.parametrize(
    "kind",
    "WAV/PCM_U8 WAV/PCM_24 WAVEX/FLOAT WAV/ULAW AIFF/PCM_16 FLAC/PCM_24 OGG/VORBIS OGG/OPUS "
    "MP3/MPEG_LAYER_III".split(),
)
def test_blocks_hold_what_one_read_gives(kind, tmp_path):
    content = encoded(*kind.split("/"), np.stack([SPEECH, SPEECH[::-1] / 2], 1), 48_000)
    (path := tmp_path / "no suffix é").write_bytes(content)
    expected = soundfile.read(io.BytesIO(content), dtype="float32")[0]
    for source in (path, content):
        samples, rate = heard(source)
        assert (rate, samples.dtype) == (48_000, np.float32)
        np.testing.assert_allclose(samples, expected, atol=1e-6)


def test_a_wav_that_was_written_to_a_pipe():
    content = encoded("WAV")
    unknown = b"\xff" * 4
    piped = content[:4] + unknown + content[8:40] + unknown + content[44:]
    np.testing.assert_array_equal(heard(piped)[0], heard(content)[0])


@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\1\0" + bytes(128)])
def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(tag):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, RATE // 2)
    content = encoded("MP3", samples=np.concatenate([noise, np.zeros(5 * RATE), noise]))
    uncounted = tag + content[content.index(content[:2], 100) :]
    assert soundfile.info(io.BytesIO(uncounted)).frames < 6 * RATE <= len(heard(uncounted)[0])


FAULTS = {
    "is empty": [lambda: b""],
    "not a recording": [lambda: b"some words\n" * 50, lambda: encoded("WAV")[:20]],
    "cut short": [lambda x=x: encoded(x)[:-4000] for x in ("WAV", "AIFF", "FLAC", "OGG", "MP3")],
    "joined end to end": [lambda: 2 * encoded("MP3"), lambda: 2 * encoded("OGG")],
}


@pytest.mark.parametrize("reason, make", [(x, make) for x in FAULTS for make in FAULTS[x]])
def test_a_bad_file_is_named(reason, make, tmp_path):
    (path := tmp_path / "talk.wav").write_bytes(make())
    with pytest.raises(rushlight.InputError, match=rf"talk\.wav .*{reason}"):
        heard(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(rushlight.InputError, match=r"Cannot read .*gone\.mp3: No such file"):
        heard(tmp_path / "gone.mp3")


def test_samples_in_each_form():
    both = np.stack([SPEECH * 1.5, SPEECH * 0.5])
    for source, rate in [
        (SPEECH.astype(np.float64), None),
        ({"raw": both, "sampling_rate": 8000}, 8000),
        ({"array": both.T, "sampling_rate": 8000.0, "path": None}, 8000),
        (((SPEECH * 2**15).astype(np.int16), 22_050), 22_050),
    ]:
        np.testing.assert_allclose(heard(source)[0].mean(1), SPEECH, atol=1e-6)
        assert heard(source)[1] == rate


@pytest.mark.parametrize(
    "source, reason",
    [
        ({"raw": SPEECH}, "needs a sampling_rate"),
        ((SPEECH, 44.1), "needs a sampling_rate"),
        (np.zeros((3, 100)), "several recordings as a list"),
        (np.zeros(100, np.int64), "samples are int64"),
        (3, "as a recording"),
    ],
)
def test_bad_samples(source, reason):
    with pytest.raises(rushlight.InputError, match=reason):
        heard(source)


def test_ctrl_c_is_not_taken_for_the_end_of_a_file(interruptible):
    class Interrupted(io.BytesIO):
        def readinto(self, buffer):
            if self.tell() > 5000:
                signal.raise_signal(signal.SIGINT)
            return super().readinto(buffer)

    with pytest.raises(KeyboardInterrupt):
        list(SoundFile("talk.flac", Interrupted(encoded("FLAC"))).blocks(lambda share: None))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
