"""Files that earlier releases saved run as they did, each on its own backend."""

import pytest

import rushlight
from tests.compatibility.write import FIXTURES, VARIANTS
from tests.harness import assert_matches
from tests.needs import need_backend
from tests.ptl.calls import load_calls

FILES = sorted(FIXTURES.glob("*/*.rush"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_runs_without_falling_back(path):
    placement = rushlight.inspect(path)["methods"]["forward"]["placement"]
    need_backend("+".join(placement))
    model = rushlight.load(path, allow_native=True, strict=True)
    # XNNPACK rounds its bytes in its own way.
    tolerance = 2e-2 if path.stem == "xnnpack-int8-static" else 1e-4
    for method, args, result in load_calls(path.with_suffix(".npz")):
        assert_matches(model.run(method, *args), result, tolerance)
    assert {name.split()[0] for name in +model.region_calls} >= set(placement)


def test_every_backend_has_one():
    assert {path.stem for path in FILES} >= set(VARIANTS)
