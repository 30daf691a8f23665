"""Reads a WAV file as Whisper wants it, with NumPy alone."""

import wave
from pathlib import Path

import numpy as np
import numpy.typing as npt

SAMPLE_RATE = 16_000
SECONDS = 30

Floats = npt.NDArray[np.float32]


def read_wav(path: Path) -> Floats:
    """The samples between -1 and 1, with the channels averaged."""
    remedy = f"Convert it with `sox IN -r {SAMPLE_RATE} -b 16 -c 1 OUT.wav`."
    try:
        with wave.open(str(path)) as file:
            if (file.getframerate(), file.getsampwidth()) != (SAMPLE_RATE, 2):
                raise ValueError(f"{path} is not 16-bit sound at {SAMPLE_RATE} Hz. {remedy}")
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            channels = samples.reshape(-1, file.getnchannels())
    except (wave.Error, EOFError) as error:
        raise ValueError(f"{path} is not a PCM WAV file. {remedy}") from error
    return np.asarray(channels.mean(axis=1) / 32768, np.float32)


def fill_window(samples: Floats) -> Floats:
    """The sound, and silence after it up to the length that Whisper hears."""
    silence = SECONDS * SAMPLE_RATE - len(samples)
    if silence < 0:
        raise ValueError(f"Whisper hears {SECONDS} seconds at a time. Split the recording.")
    return np.pad(samples, (0, silence))
