"""A wheel asks no more of a system than its tag promises."""

import os
import re
import struct
import subprocess
import sys

import pytest

from rushlight.compiler.wheels import WHEELS, host_tag
from tests.needs import ROOT
from tests.packaging.support import build, core_of

ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "riscv64": 243, "armv7l": 40, "i686": 3}
PE_MACHINES = {"amd64": (0x8664, "x86_64"), "arm64": (0xAA64, "aarch64")}
MACH_O_MACHINES = {"x86_64": 0x1000007, "arm64": 0x100000C}
LOAD_LIBRARY, SIGNATURE, BUILD_VERSION = 0xC, 0x1D, 0x32
OPENED_IF_THERE = b"libXNNPACK", b"libvulkan", b"XNNPACK", b"vulkan-1"


def required_names(pattern, code):
    return {x for x in re.findall(pattern, code) if not x.startswith(OPENED_IF_THERE)}


def check_linux(code, libc, version, machine):
    assert struct.unpack_from("<4s14xH", code) == (b"\x7fELF", ELF_MACHINES[machine])
    needed = required_names(rb"\0(lib\w+\.so[.\d]*)(?=\0)", code)
    if libc == "musllinux":
        assert needed == {b"libc.so"}
    else:
        assert needed <= {b"libc.so.6", b"libm.so.6", b"libpthread.so.0", b"libdl.so.2"}
        assert max(tuple(map(int, x)) for x in re.findall(rb"GLIBC_(\d+)\.(\d+)", code)) <= version


def check_macos(code, version, machine):
    assert struct.unpack_from("<II", code) == (0xFEEDFACF, MACH_O_MACHINES[machine])
    commands, start = [], 32
    for _ in range(*struct.unpack_from("<I", code, 16)):
        kind, size = struct.unpack_from("<II", code, start)
        commands.append((kind, code[start + 8 : start + size]))
        start += size
    needed = [body[16:].rstrip(b"\0") for kind, body in commands if kind == LOAD_LIBRARY]
    assert needed == [b"/usr/lib/libSystem.B.dylib"]
    minor, major = struct.unpack_from("<5xBH", dict(commands)[BUILD_VERSION])
    assert (major, minor) <= version
    assert SIGNATURE in dict(commands) or machine != "arm64"


def check_windows(code, number, architecture):
    (header,) = struct.unpack_from("<I", code, 0x3C)
    assert struct.unpack_from("<4sH", code, header) == (b"PE\0\0", number)
    names = required_names(rb"[\w-]+\.dll", code)
    system = {x for x in names if re.match(rb"(?i)kernel32|kernelbase|api-ms-win-", x)}
    assert names - system == {f"rushlight-{architecture}-windows.dll".encode()}


@pytest.mark.parametrize(
    "tag", [pytest.param(x, marks=[] if x == host_tag() else pytest.mark.large) for x in WHEELS]
)
def test_the_core_suits_the_tag(tag, tmp_path):
    wheel = build(ROOT, tmp_path, "--wheel", RUSHLIGHT_WHEEL=tag)
    assert wheel.name.endswith(f"-py3-none-{tag}.whl")
    match tag.split("_", 3):
        case ["win", machine]:
            check_windows(core_of(wheel), *PE_MACHINES[machine])
        case ["macosx", major, minor, machine]:
            check_macos(core_of(wheel), (int(major), int(minor)), machine)
        case [libc, major, minor, machine]:
            check_linux(core_of(wheel), libc, (int(major), int(minor)), machine)
        case _:
            pytest.fail(f"Nothing checks {tag}")


def test_an_unknown_tag_is_refused(tmp_path):
    command = sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path
    variables = {**os.environ, "RUSHLIGHT_WHEEL": "linux"}
    ended = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert (ended.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "choose among: manylinux_2_17_x86_64" in ended.stderr


@pytest.mark.parametrize(
    ("system", "machine", "libc", "largest", "tag"),
    [
        ("linux", "aarch64", "glibc", 2**63 - 1, "manylinux_2_17_aarch64"),
        ("linux", "aarch64", "", 2**63 - 1, "musllinux_1_2_aarch64"),
        ("linux", "aarch64", "glibc", 2**31 - 1, "manylinux_2_17_armv7l"),
        ("linux", "armv7l", "glibc", 2**31 - 1, "manylinux_2_17_armv7l"),
        ("linux", "armv6l", "glibc", 2**31 - 1, None),
        ("linux", "i686", "glibc", 2**31 - 1, "manylinux_2_17_i686"),
        ("linux", "x86_64", "glibc", 2**31 - 1, "manylinux_2_17_i686"),
        ("linux", "s390x", "glibc", 2**63 - 1, None),
        ("darwin", "arm64", "", 2**63 - 1, "macosx_11_0_arm64"),
        ("win32", "AMD64", "", 2**63 - 1, "win_amd64"),
        ("win32", "AMD64", "", 2**31 - 1, None),
        ("win32", "ARM64", "", 2**63 - 1, "win_arm64"),
    ],
)
def test_a_build_from_source_is_for_its_interpreter(system, machine, libc, largest, tag):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr("rushlight.compiler.wheels.libc_ver", lambda: (libc, ""))
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "maxsize", largest)
        found = host_tag()
    assert found == tag
