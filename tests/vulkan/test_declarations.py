"""The core declares Vulkan's interface for itself. A compiler holds that to Khronos's headers."""

import re
import subprocess

import pytest

from rushlight import core
from tests.needs import need_program, unavailable
from tests.vulkan.driver import HEADERS

OURS = re.sub(r"(?s)/\*.*?\*/", "", (core.FOLDER / "c/vulkan/api.h").read_text())
# Headers before 1.3.255 lack these.
MATRICES = re.compile("COOPERATIVE_MATRIX|CooperativeMatrix|(COMPONENT_TYPE|SCOPE)_.*_KHR")


def renamed(text):
    return re.sub(r"\b(?=Vk|VK_)", "Our", text)


def facts_of_types(theirs):
    def is_known(name):
        return not MATRICES.search(name) or "VK_KHR_cooperative_matrix" in theirs

    for name in filter(is_known, re.findall(r"(VK_\w+) =", OURS)):
        yield f"(long long)Our{name} == (long long){name}"
    for name, body in re.findall(r"typedef struct (Vk\w+) \{([^}]*)\}", OURS):
        if not is_known(name):
            continue
        yield from (
            f"{measure}(Our{name}) == {measure}({name})" for measure in ("sizeof", "_Alignof")
        )
        body = body.replace("VK_CHAINED", "sType, pNext")
        for member in re.findall(r"\b(?!unused)([A-Za-z]\w*)(?:\[\d+\])?[,;]", body):
            yield f"offsetof(Our{name}, {member}) == offsetof({name}, {member})"
            yield f"sizeof ((Our{name} *)0)->{member} == sizeof (({name} *)0)->{member}"


def facts_of_functions(theirs):
    lists = "VK_GLOBAL_FUNCTIONS(X) VK_INSTANCE_FUNCTIONS(X) VK_DEVICE_FUNCTIONS(X)"
    listing = run_clang(f"{OURS}\n#define X(...) @__VA_ARGS__\n{lists}", "-E", "-P").stdout
    for entry in listing.split("@")[1:]:
        result, name, *parameters = map(str.strip, entry.split(","))
        ((returned, declared),) = re.findall(rf"typedef (\w+) .*PFN_vk{name}\)\((.*)\);", theirs)
        types = [re.sub(r"\w+$", "", parameter) for parameter in declared.split(",")]
        assert (result == "void") == (returned == "void"), name
        for own, other in zip(parameters, types, strict=True):
            yield f"sizeof({renamed(own)}) == sizeof({other}) /* {name} */"


def run_clang(source, *options):
    command = ["clang", "-ffreestanding", f"-idirafter{HEADERS.parent}", *options, "-xc", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.mark.parametrize("target", ["aarch64-android", "armv7-android", "i686-linux"])
def test_constants_layouts_and_parameters_are_khronos_s(target):
    need_program("clang")
    if not HEADERS.exists():
        unavailable("Khronos's headers, libvulkan-dev, are not installed.")
    theirs = (HEADERS / "vulkan_core.h").read_text()
    facts = [*facts_of_types(theirs), *facts_of_functions(theirs)]
    assert len(facts) > 800
    start = "#include <vulkan/vulkan_core.h>\ntypedef void (*rl_any_function)(void);"
    assertions = (f'_Static_assert({fact}, "");' for fact in facts)
    source = "\n".join([start, renamed(OURS), *assertions])
    assert run_clang(source, "-fsyntax-only", f"--target={target}").stderr == ""
