"""The stack machine's instructions, named after those of PyTorch's lite interpreter."""

from enum import IntEnum
from typing import NamedTuple


class Opcode(IntEnum):
    """Frames share one stack. Registers belong to a frame and count from 1."""

    OP = 0  # call operator X on its arguments, and push its results
    LOAD = 1  # push register X
    MOVE = 2  # push register X and clear it
    STORE = 3  # pop into register X
    STOREN = 4  # pop N values into registers X..X+N-1, the top into the highest
    DROP = 5  # pop
    DROPR = 6  # clear register X
    LOADC = 7  # push constant X
    JMP = 8  # add X to the position
    JF = 9  # pop, and add X to the position if the value is false
    # Over (count, limit, condition, N-2 carried values): if count < limit and condition, leave
    # (count + 1, limit, count, carried...); otherwise leave the carried values and jump by X.
    LOOP = 10
    CALL = 11  # call function X on its arguments, and push its results
    RET = 12  # return, with the function's results on the stack
    LIST_CONSTRUCT = 13  # pop N values, and push them as a list
    LIST_UNPACK = 14  # pop a list of X values, and push each


class Instruction(NamedTuple):
    opcode: Opcode
    x: int = 0
    n: int = 0
