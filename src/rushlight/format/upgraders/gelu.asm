# Before version 10, there was no `approximate` argument.

upgrade aten::gelu for aten 0..9
function gelu_0_9(self) -> 1
    MOVE self
    LOADC "none"
    OP aten::gelu(2)
    RET

upgrade aten::gelu.out for aten 0..9
function gelu_out_0_9(self, *, out) -> 1
    MOVE self
    LOADC "none"
    MOVE out
    OP aten::gelu.out(3)
    RET
