# Before version 9, `steps` was optional, and meant 100 if left out.

upgrade aten::logspace for aten 0..8
function logspace_0_8(start, end, steps=None, base=10.0, dtype=None, layout=None, device=None, pin_memory=None) -> 1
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
    MOVE base
    MOVE dtype
    MOVE layout
    MOVE device
    MOVE pin_memory
    OP aten::logspace(8)
    RET

upgrade aten::logspace.out for aten 0..8
function logspace_out_0_8(start, end, steps=None, base=10.0, *, out) -> 1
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
    MOVE base
    MOVE out
    OP aten::logspace.out(5)
    RET
