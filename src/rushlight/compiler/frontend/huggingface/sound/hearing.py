"""A model of sound behind its feature extractor: what lengths it takes, and the methods for it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from torch import Tensor, nn
from torch.export import Dim
from transformers import AutoFeatureExtractor

from rushlight.compiler.axes import DynamicAxis
from rushlight.compiler.frontend.exporting.exporter import quietly
from rushlight.compiler.frontend.huggingface.checkpoint import Defaults
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.sound.features import features_of, probe
from rushlight.compiler.frontend.huggingface.sound.resampling import resample_entry
from rushlight.tasks.base import PREPARE
from rushlight.tasks.sound.listening import Listening


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        options = {} if mask is None else {"attention_mask": mask}
        logits: Tensor = self.model(features, **options).logits
        return logits


class Hearing:
    def __init__(self, subject: Subject) -> None:
        self.extractor = subject.checkpoint.load(AutoFeatureExtractor, "feature extractor")
        self.rate: int = self.extractor.sampling_rate
        self._subject, self._features = subject, features_of(self.extractor)
        self.length = self._features.length

    def logits(self, samples: int) -> Tensor:
        with quietly():
            return Logits(self._subject.model).forward(*self._inputs(samples))

    @cached_property
    def shortest(self) -> int:
        if self.length:
            return 1
        least = bisect_left(range(self.rate // 2), True, lo=1, key=self._takes)
        if least == self.rate // 2:
            raise UnfollowedError(
                "This model fails on half a second of sound, and must take any length."
            )
        return least

    def plan(self, task: Listening, finish: AddedMethod, samples: Sequence[Sample]) -> Plan:
        """`forward` comes to take any length, unless it lacks a mask that the features need."""
        sound, sizes = probe(self.rate, 1), {0: Dim("samples", min=self.shortest)}
        methods = [AddedMethod(PREPARE, self._features, (sound,), (sizes,)), finish]
        inputs, main = self._inputs(self.rate), self._subject.model.main_input_name
        length = DynamicAxis("length", self._inputs(self.shortest)[0].shape[1], None)
        defaults = Defaults(self._subject.defaults.inputs, {}, (main, "attention_mask"))
        if len(inputs) > 1:
            frames = {1: Dim(length.name, min=length.low)}
            logits = Logits(self._subject.model)
            methods.append(AddedMethod("masked", logits, inputs, (frames, frames), True))
        elif self.length is None:
            defaults = replace(defaults, dynamic=(1, length))
        return Plan(task, [resample_entry(), *methods], samples, defaults=defaults)

    def _inputs(self, samples: int) -> tuple[Tensor, ...]:
        features = self._features(probe(self.rate, samples / self.rate))
        return features if isinstance(features, tuple) else (features,)

    def _takes(self, samples: int) -> bool:
        try:
            logits = self.logits(samples)
        except (RuntimeError, ValueError, IndexError):
            return False
        return logits.numel() > 0 and bool(logits.isfinite().all())
