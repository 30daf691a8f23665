# Before version 5, an integer or boolean fill with no dtype gave a floating-point tensor.

upgrade aten::full for aten 0..4
function full_0_4(size, fill_value, dtype=None, layout=None, device=None, pin_memory=None) -> 1
    LOAD dtype
    LOADC None
    IS
    JF call
    MOVE fill_value
    OP aten::Float.Scalar(1)
    STORE fill_value
call:
    MOVE size
    MOVE fill_value
    MOVE dtype
    MOVE layout
    MOVE device
    MOVE pin_memory
    OP aten::full(6)
    RET

# `out` decides the dtype, as it always did.
upgrade aten::full.out for aten 0..4
function full_out_0_4(size, fill_value, *, out) -> 1
    MOVE size
    MOVE fill_value
    MOVE out
    OP aten::full.out(3)
    RET
