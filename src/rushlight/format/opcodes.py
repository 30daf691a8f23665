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

    # The rest occur in PyTorch Mobile's files and in upgraders, and never in a .rush file.
    OPN = 15  # call operator X on N arguments
    INTERFACE_CALL = 16  # call the method named by constant X on N arguments, the object first
    GET_ATTR = 17  # pop an object, and push its slot X
    SET_ATTR = 18  # pop a value and then an object, and set its slot X
    CREATE_OBJECT = 19  # push an object of type X, with no slots yet
    ISINSTANCE = 20  # pop, and push whether the value has one of the types X..X+N-1
    TUPLE_CONSTRUCT = 21  # pop X values, and push them as a tuple
    NAMED_TUPLE_CONSTRUCT = 22  # pop N values, and push them as a tuple of type X
    TUPLE_SLICE = 23  # pop a tuple, and push its N items from X
    TUPLE_INDEX = 24  # pop an index and then a tuple, and push that item
    DICT_CONSTRUCT = 25  # pop N values, keys and items in turn, and push them as a dict
    DICT_INDEX = 26  # pop a key and then a dict, and push that item
    RAISE_EXCEPTION = 27  # pop a class's name (or None) and then a message, and fail
    WARN = 28  # pop a stack level and then a message, and warn
    FORMAT = 29  # pop X values, and push the first with each {} replaced by one of the others
    UNCHECKED_CAST = 30  # do nothing
    UN_INITIALIZED = 31  # push a value that is never used
    IS = 32  # pop two values, and push whether they are the same; PyTorch spells it __IS__
    ISNOT = 33  # the opposite; __ISNOT__
    NOT = 34  # negate the top; __NOT__
    DEVICE = 35  # pop a tensor, and push its device
    DTYPE = 36  # pop a tensor, and push its ScalarType code
    DIM = 37  # pop a tensor, and push its rank
    TO_LIST = 38  # pop an element type's code, a rank and then a tensor, and push nested lists
    NUM_TO_TENSOR = 39  # pop a number, and push it as a tensor
    IS_CUDA = 40  # pop a tensor, and push false


STORED_OPCODES = {int(opcode): opcode for opcode in Opcode if opcode <= Opcode.LIST_UNPACK}
"""Those that a .rush file may hold, by number."""

JUMPS = (Opcode.JMP, Opcode.JF, Opcode.LOOP)


class Instruction(NamedTuple):
    opcode: Opcode
    x: int = 0
    n: int = 0
