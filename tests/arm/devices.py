"""Emulated Arm CPUs, one for each level, which run a saved file with `rushlight-run`."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.sdk.running import rushlight_run

PLATFORM = "aarch64-linux"
PROCESSORS = {"i8mm": "max", "dotprod": "cortex-a76", "neon": "cortex-a53"}
TIERS = {"native": ["--allow-native", "--strict"], "portable": ["--no-native"]}
# The mask and the bits of smmla or usmmla, of sdot by a lane, and of fmla on halves by a lane.
_INSTRUCTIONS = {
    "i8mm": (0xFFE0F400, 0x4E80A400),
    "dotprod": (0xFFC0F400, 0x4F80E000),
    "halves": (0xFFC0F400, 0x4F001000),
}


@dataclass
class Device:
    file: Path
    level: str
    tier: str

    def __post_init__(self):
        self.runner = rushlight_run(self.file.parent, self.file, platform=PLATFORM)
        self.runner.command[1:1] = "-cpu", PROCESSORS[self.level]
        self.runner.command += TIERS[self.tier]

    def trace(self, calls, *options):
        """Gives the calls' results, and the kinds of instruction that they ran."""
        log, plain = self.file.with_name("translated"), self.runner.command
        self.runner.command = [plain[0], "-d", "in_asm", "-D", str(log), *plain[1:]]
        results = self.runner.call_in_turn(calls, *options)
        self.runner.command = plain
        words = {int(x, 16) for x in re.findall(r"(?m)^0x\w+: +(\w{8}) ", log.read_text())}
        assert words
        kinds = _INSTRUCTIONS.items()
        return results, {kind for kind, (mask, bits) in kinds if bits in {w & mask for w in words}}


def devices(program, folder, levels=PROCESSORS):
    """Each level with the file's own kernels, and with the built-in ones."""
    program.save(file := folder / "model.rush")
    return [Device(file, level, tier) for level in levels for tier in TIERS]
