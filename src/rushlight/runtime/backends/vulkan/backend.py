"""Chooses the plan that suits the device, and uploads its weights."""

from collections.abc import Sequence

from rushlight.errors import ExecutionError, FileError
from rushlight.format.alignment import round_up
from rushlight.format.container import Malformed
from rushlight.format.dtypes import raw_bytes
from rushlight.format.gpu import WEIGHT_SLACK, Place, Plan
from rushlight.format.payloads import NewerPayload
from rushlight.format.program import Handle, Weight
from rushlight.format.sizes import evaluate
from rushlight.format.vulkan import decode
from rushlight.runtime.backends.base import Adopt, Callee, Declined, Unavailable
from rushlight.runtime.backends.vulkan.device import Device
from rushlight.runtime.backends.vulkan.memory import ALIGNMENT, Buffer, Span
from rushlight.runtime.backends.vulkan.region import VulkanRegion
from rushlight.runtime.backends.vulkan.spirv import is_spirv
from rushlight.runtime.backends.vulkan.transfers import fill
from rushlight.runtime.gpu.validation import check_payload, why_unfit

_CHUNK_BYTES = 256 << 20
_Part = tuple[Weight, int, int]


class VulkanBackend:
    def __init__(self, device: Device, adopt: Adopt) -> None:
        self._device, self._adopt = device, adopt
        self._uploaded: dict[_Part, Span] = {}
        """Regions share their weights."""

    def bind(
        self, handle: Handle, weights: Sequence[Weight], objects: Sequence[Callee] = ()
    ) -> VulkanRegion:
        device = self._device
        try:
            payload = decode(handle.payload)
            check_payload(payload, handle.signature, len(weights), is_spirv)
            reasons = [why_unfit(plan, device.limits) for plan in payload.plans]
            if all(reasons):
                raise Declined(reasons[-1])
            plan = payload.plans[reasons.index(None)]
            with device.explaining_errors():
                uploaded = self._upload(plan, weights)
                return VulkanRegion(device, handle, payload, plan, uploaded, self._adopt)
        except Malformed as problem:
            raise FileError(
                f"The Vulkan plan of {handle.kernel} is damaged: {problem}. "
                "Copy or compile it again."
            ) from problem
        except NewerPayload as error:
            raise Unavailable(f"its plan has {error}. Upgrade Rushlight.") from None
        except Declined as reason:
            raise Unavailable(f"{device.adapter.name} cannot run it: {reason}.") from None
        except ExecutionError as error:
            raise Unavailable(str(error)) from None

    def _upload(self, plan: Plan, weights: Sequence[Weight]) -> dict[int, Span]:
        parts = {
            number: (weights[value.number], value.offset, evaluate(value.size, {}))
            for number, value in enumerate(plan.values)
            if value.place is Place.WEIGHT
        }
        chunks: list[dict[_Part, int]] = []
        ends: list[int] = []
        for part in dict.fromkeys(part for part in parts.values() if part not in self._uploaded):
            if not ends or ends[-1] + part[2] > _CHUNK_BYTES:
                chunks, ends = [*chunks, {}], [*ends, 0]
            chunks[-1][part] = ends[-1]
            ends[-1] += round_up(part[2] + WEIGHT_SLACK, ALIGNMENT)
        contents, made = {}, {}
        for chunk, end in zip(chunks, ends, strict=True):
            buffer = Buffer(self._device, end)
            for (weight, start, size), offset in chunk.items():
                made[weight, start, size] = span = Span(buffer, offset, size + WEIGHT_SLACK)
                contents[span] = raw_bytes(weight.stored)[start : start + size]
        fill(self._device, contents)
        self._uploaded |= made
        return {number: self._uploaded[part] for number, part in parts.items()}
