# Before version 8, `steps` was optional, and meant 100 if left out.

upgrade aten::linspace for aten 0..7
function linspace_0_7(start, end, steps=None, dtype=None, layout=None, device=None, pin_memory=None) -> 1
    LOAD steps
    LOADC None
    IS
    JF call
    LOADC 100
    STORE steps
call:
    MOVE start
    MOVE end
    MOVE steps
    MOVE dtype
    MOVE layout
    MOVE device
    MOVE pin_memory
    OP aten::linspace(7)
    RET

upgrade aten::linspace.out for aten 0..7
function linspace_out_0_7(start, end, steps=None, *, out) -> 1
    LOAD steps
    LOADC None
    IS
    JF call
    LOADC 100
    STORE steps
call:
    MOVE start
    MOVE end
    MOVE steps
    MOVE out
    OP aten::linspace.out(4)
    RET
