# Before version 4, division truncated unless an operand was floating-point.

upgrade aten::div.Tensor for aten 0..3
function div_Tensor_0_3(self, other) -> 1
    LOAD self
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD other
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    MOVE self
    MOVE other
    LOADC "trunc"
    OP aten::div.Tensor_mode(3)
    RET
true_division:
    MOVE self
    MOVE other
    OP aten::div.Tensor(2)
    RET

upgrade aten::div.Scalar for aten 0..3
function div_Scalar_0_3(self, other) -> 1
    LOAD self
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD other
    ISINSTANCE float
    NOT
    JF true_division
    MOVE self
    MOVE other
    LOADC "trunc"
    OP aten::div.Scalar_mode(3)
    RET
true_division:
    MOVE self
    MOVE other
    OP aten::div.Scalar(2)
    RET

upgrade aten::div_.Tensor for aten 0..3
function div__Tensor_0_3(self, other) -> 1
    LOAD self
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD other
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    MOVE self
    MOVE other
    LOADC "trunc"
    OP aten::div_.Tensor_mode(3)
    RET
true_division:
    MOVE self
    MOVE other
    OP aten::div_.Tensor(2)
    RET

upgrade aten::div_.Scalar for aten 0..3
function div__Scalar_0_3(self, other) -> 1
    LOAD self
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD other
    ISINSTANCE float
    NOT
    JF true_division
    MOVE self
    MOVE other
    LOADC "trunc"
    OP aten::div_.Scalar_mode(3)
    RET
true_division:
    MOVE self
    MOVE other
    OP aten::div_.Scalar(2)
    RET

upgrade aten::div.out for aten 0..3
function div_out_0_3(self, other, *, out) -> 1
    LOAD self
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD other
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    LOAD out
    OP aten::is_floating_point(1)
    NOT
    JF true_division
    MOVE self
    MOVE other
    LOADC "trunc"
    MOVE out
    OP aten::div.out_mode(4)
    RET
true_division:
    MOVE self
    MOVE other
    MOVE out
    OP aten::div.out(3)
    RET

# With a rounding mode the meaning never changed. PyTorch lists these too, so the tables agree.

upgrade aten::div.Tensor_mode for aten 0..3
function div_Tensor_mode_0_3(self, other, rounding_mode) -> 1
    MOVE self
    MOVE other
    MOVE rounding_mode
    OP aten::div.Tensor_mode(3)
    RET

upgrade aten::div.Scalar_mode for aten 0..3
function div_Scalar_mode_0_3(self, other, rounding_mode) -> 1
    MOVE self
    MOVE other
    MOVE rounding_mode
    OP aten::div.Scalar_mode(3)
    RET

upgrade aten::div_.Tensor_mode for aten 0..3
function div__Tensor_mode_0_3(self, other, rounding_mode) -> 1
    MOVE self
    MOVE other
    MOVE rounding_mode
    OP aten::div_.Tensor_mode(3)
    RET

upgrade aten::div_.Scalar_mode for aten 0..3
function div__Scalar_mode_0_3(self, other, rounding_mode) -> 1
    MOVE self
    MOVE other
    MOVE rounding_mode
    OP aten::div_.Scalar_mode(3)
    RET

upgrade aten::div.out_mode for aten 0..3
function div_out_mode_0_3(self, other, rounding_mode, *, out) -> 1
    MOVE self
    MOVE other
    MOVE rounding_mode
    MOVE out
    OP aten::div.out_mode(4)
    RET
