# Before version 2, keys and values were float32, whose code is 6 and which has no scales.

upgrade rushlight::attend for rushlight 0..1
function attend_0_1(routine, buffers, sizes, query, key, value, result, starts, steps, batches, queries, keys, depth, features, lead, gives_nan, scale) -> 0
    MOVE routine
    MOVE buffers
    MOVE sizes
    MOVE query
    LOAD key
    LOAD value
    MOVE result
    MOVE starts
    MOVE steps
    MOVE batches
    MOVE queries
    MOVE keys
    MOVE depth
    MOVE features
    MOVE lead
    MOVE gives_nan
    MOVE scale
    MOVE key
    MOVE value
    LOADC 6
    OP rushlight::attend(20) -> 0
    RET
