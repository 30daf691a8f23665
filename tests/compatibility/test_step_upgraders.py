"""An upgrader serves a step operator as it does any other, and the core runs it."""

from dataclasses import replace

import torch

from rushlight.format import upgraders
from rushlight.format.listing import disassemble
from rushlight.runtime.loader import instantiate
from tests.harness import assert_matches, assert_ran_on, compile_program

FLIPPED_FLAG = """
upgrade rushlight::fourier for rushlight 0..0
function fourier_0(source, target, outer, length, inner, dtype, is_real, is_forward) -> 0
    MOVE source
    MOVE target
    MOVE outer
    MOVE length
    MOVE inner
    MOVE dtype
    MOVE is_real
    MOVE is_forward
    JF inverse
    LOADC 0
    JMP transform
inverse:
    LOADC 1
transform:
    OP rushlight::fourier(8) -> 0
    RET
"""
"""As if there had been a version 0, in which the last flag had the opposite sense."""


def test_an_old_step_becomes_a_call_that_restores_its_answer(monkeypatch):
    x = torch.randn(3, 12, dtype=torch.complex64)
    file = compile_program(torch.fft.fft, (x,), backend="portable").file
    monkeypatch.setattr(upgraders, "all_upgraders", lambda: upgraders.parse_upgraders(FLIPPED_FLAG))
    new, old = (instantiate(f, strict=True) for f in (file, replace(file, own_operator_version=0)))

    assert "CALL fourier_0" not in "\n".join(disassemble(new.program))
    assert "CALL fourier_0" in "\n".join(disassemble(old.program))
    assert_matches(new(x), torch.fft.fft(x))
    assert_matches(old(x), torch.fft.ifft(x, norm="forward"))
    assert_ran_on(old, "portable")
