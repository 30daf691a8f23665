"""The CMake files of a bundle: a package for its libraries, and a project for its sources."""

from collections.abc import Mapping

from rushlight.sdk.toolchain import SEMANTIC_FLAGS, Source, spelled_for_others


def package(name: str, platform: str, static: str, shared: str | None) -> str:
    threads = "" if platform.endswith(("wasi", "android", "macos")) else ";pthread"
    here = "${CMAKE_CURRENT_LIST_DIR}"

    def target(suffix: str, kind: str, file: str, more: str) -> str:
        return (
            f"  add_library({name}::{suffix} {kind} IMPORTED)\n"
            f"  set_target_properties({name}::{suffix} PROPERTIES\n"
            f'    IMPORTED_LOCATION "{here}/{file}"\n'
            f'    INTERFACE_INCLUDE_DIRECTORIES "{here}"{more})\n'
        )

    # MinGW links straight against a DLL.
    implib = f'\n    IMPORTED_IMPLIB "{here}/{shared}"' if platform.endswith("windows") else ""
    return (
        f"# For {platform}. Use find_package({name} PATHS <this folder>).\n"
        f'set({name}_WEIGHTS "{here}/{name}.weights")\n'
        f"if(NOT TARGET {name}::{name})\n"
        + target(name, "STATIC", static, f'\n    INTERFACE_LINK_LIBRARIES "m{threads}"')
        + (target("shared", "SHARED", shared, implib) if shared else "")
        + "endif()\n"
    )


def project(name: str, sources: Mapping[str, Source]) -> str:
    lines = [
        "# Builds the library with another toolchain, which must be Clang or GCC.",
        "cmake_minimum_required(VERSION 3.13)",
        f"project({name} C)",
        "find_package(Threads)",
        f"add_library({name} {' '.join(sources)})",
        f"target_include_directories({name} INTERFACE ..)",
        f"target_compile_options({name} PRIVATE -O2 -w {' '.join(SEMANTIC_FLAGS)})",
        f"target_link_libraries({name} PUBLIC m ${{CMAKE_THREAD_LIBS_INIT}})",
    ]
    for file, source in sources.items():
        if flags := ";".join(spelled_for_others(source.flags)):
            lines += [f'set_source_files_properties({file} PROPERTIES COMPILE_OPTIONS "{flags}")']
    return "\n".join(lines) + "\n"
