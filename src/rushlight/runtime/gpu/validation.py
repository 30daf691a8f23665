"""Checks a payload's indices, and whether a device can run a plan."""

from collections import Counter
from collections.abc import Callable

from rushlight.format.container import Malformed
from rushlight.format.gpu import MOST_GATHERED, WEIGHT_SLACK, DeviceLimits, Payload, Place, Plan
from rushlight.format.program import Signature
from rushlight.format.sizes import symbols_in
from rushlight.format.tiles import Extents, Tiling

_IN_BUFFERS = (Place.ARENA, Place.WEIGHT, Place.STATE)


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise Malformed(problem)


def check_payload(
    payload: Payload, signature: Signature, weights: int, is_shader: Callable[[bytes], bool]
) -> None:
    has_code = all(map(is_shader, payload.shaders))
    _require(has_code and payload.plans and not signature.discovered, "it is incomplete")
    counts = len(signature.inputs), len(signature.outputs)
    sizes = [*payload.magnitudes, *payload.trips]
    for plan in payload.plans:
        places = {number: value.place for number, value in enumerate(plan.values)}
        for value in plan.values:
            sizes.append(value.size)
            _require(value.place is not Place.IMAGE or value.width, "an image has no width")
            is_weight = value.number < weights and isinstance(value.size, int) and value.size >= 0
            _require(value.place is not Place.WEIGHT or is_weight, "a weight does not exist")
        states = {value.number for value in plan.values if value.place is Place.STATE}
        on_device = {number for number, spec in enumerate(signature.inputs) if spec.is_on_device}
        ends = (*plan.inputs, *plan.outputs, *([] if plan.status is None else [plan.status]))
        fits = (len(plan.inputs), len(plan.outputs)) == counts
        are_placed = all(places.get(value) in (Place.ARENA, Place.STATE) for value in ends)
        _require(fits and are_placed and states <= on_device, "it does not fit its handle")
        for each in plan.dispatches:
            sizes += [*each.extents, each.flops]
            _require(each.shader < len(payload.shaders), "a shader does not exist")
            extents = 1 if each.tiling is Tiling.FIXED else len(Extents._fields)
            _require(len(each.extents) == extents, "an extent is missing")
            _require(all(value in places for value in each.bound), "a value does not exist")
            movable = all(places.get(value) in _IN_BUFFERS for value in each.gathered)
            _require(movable and len(each.gathered) <= MOST_GATHERED, "a value cannot be gathered")
    known = {symbol.name for symbol in signature.symbols}
    _require(all(symbols_in(size) <= known for size in set(sizes)), "a size has an unknown symbol")


def why_unfit(plan: Plan, limits: DeviceLimits) -> str | None:
    for dispatch in plan.dispatches:
        bound = Counter(plan.values[value].place for value in dispatch.bound)
        buffers = sum(bound[place] for place in _IN_BUFFERS) + bool(dispatch.gathered)
        if buffers > limits.storage_buffers:
            return f"it binds at most {limits.storage_buffers} buffers to a shader"
        if bound[Place.IMAGE] > limits.storage_images:
            return f"it binds at most {limits.storage_images} images to a shader"
        if dispatch.tiling is Tiling.COOPERATIVE and not limits.matrix_side:
            return "it has no cooperative matrices"
    for value in plan.values:
        slack = WEIGHT_SLACK if value.place is Place.WEIGHT else 0
        if isinstance(value.size, int) and value.size + slack > limits.binding_bytes:
            return f"it binds at most {limits.binding_bytes} bytes of a tensor"
    return None
