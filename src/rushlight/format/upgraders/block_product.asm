# Before version 2, each operand lay at the start of its buffer.

upgrade rushlight::block_product for rushlight 0..1
function block_product_0_1(routine, buffers, sizes, left, right, scales, rows, blocks, columns, bits) -> 0
    MOVE routine
    MOVE buffers
    MOVE sizes
    MOVE left
    MOVE right
    MOVE scales
    MOVE rows
    MOVE blocks
    MOVE columns
    MOVE bits
    LOADC 0
    LOADC 0
    LOADC 0
    OP rushlight::block_product(13) -> 0
    RET
