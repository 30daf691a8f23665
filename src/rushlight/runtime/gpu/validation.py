"""Checks a payload's indices, and whether a device can run a plan."""

from collections import Counter
from collections.abc import Sequence

from rushlight.format.container import Malformed
from rushlight.format.program import Signature
from rushlight.format.sizes import symbols_in
from rushlight.format.vulkan import MOST_GATHERED, WEIGHT_SLACK, Payload, Place, Plan, Tiling
from rushlight.runtime.backends.vulkan.adapters import Limits

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_IN_BUFFERS = (Place.ARENA, Place.WEIGHT, Place.STATE)


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise Malformed(problem)


def check_payload(payload: Payload, signature: Signature, weights: Sequence[object]) -> None:
    is_spirv = all(code[:4] == _SPIRV_MAGIC and len(code) % 4 == 0 for code in payload.shaders)
    _require(is_spirv and payload.plans and not signature.discovered, "it is incomplete")
    sizes = [*payload.magnitudes, *payload.trips]
    for plan in payload.plans:
        places = {number: value.place for number, value in enumerate(plan.values)}
        for value in plan.values:
            sizes.append(value.size)
            _require(value.place is not Place.IMAGE or value.width, "an image has no width")
            is_weight = (
                value.number < len(weights) and isinstance(value.size, int) and value.size >= 0
            )
            _require(value.place is not Place.WEIGHT or is_weight, "a weight does not exist")
        states = {plan.values[v].number for v in places if places[v] is Place.STATE}
        on_device = {number for number, spec in enumerate(signature.inputs) if spec.is_on_device}
        ends = (*plan.inputs, *plan.outputs, *([] if plan.status is None else [plan.status]))
        counts = (
            len(plan.inputs) - len(signature.inputs),
            len(plan.outputs) - len(signature.outputs),
        )
        fits = counts == (0, 0) and all(places.get(v) in (Place.ARENA, Place.STATE) for v in ends)
        _require(fits and states <= on_device, "it does not fit its handle")
        for each in plan.dispatches:
            sizes += [*each.extents, each.flops]
            _require(each.shader < len(payload.shaders), "a shader does not exist")
            _require(
                len(each.extents) == (1 if each.tiling is Tiling.FIXED else 5),
                "an extent is missing",
            )
            _require(
                all(v in places for group in each.args for v in group.values),
                "a value does not exist",
            )
            are_buffers = all(places.get(v) in _IN_BUFFERS for v in each.gathered)
            _require(
                are_buffers and len(each.gathered) <= MOST_GATHERED, "a value cannot be gathered"
            )
    known = {symbol.name for symbol in signature.symbols}
    _require(all(symbols_in(size) <= known for size in set(sizes)), "a size has an unknown symbol")


def why_unfit(plan: Plan, limits: Limits) -> str | None:
    for dispatch in plan.dispatches:
        bound = Counter(plan.values[v].place for group in dispatch.args for v in group.values)
        if (
            sum(bound[place] for place in _IN_BUFFERS) + bool(dispatch.gathered)
            > limits.storage_buffers
        ):
            return f"it binds at most {limits.storage_buffers} buffers to a shader"
        if bound[Place.IMAGE] > limits.storage_images:
            return f"it binds at most {limits.storage_images} images to a shader"
        if dispatch.tiling is Tiling.COOPERATIVE and not limits.matrix_side:
            return "it has no cooperative matrices"
    sizes = (
        v.size + WEIGHT_SLACK * (v.place is Place.WEIGHT)
        for v in plan.values
        if isinstance(v.size, int)
    )
    if max(sizes, default=0) > limits.binding_bytes:
        return f"it binds at most {limits.binding_bytes} bytes of a tensor"
    return None
