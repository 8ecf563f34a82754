import os
from pathlib import Path

import pytest

from torchsar.backends import native

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(params=[*native.simd_levels(), "torch"])
def backend(request):
    """The name of each back end, with the C++ one at every SIMD level that the machine has."""
    if request.param == "torch":
        yield "torch"
    else:
        with native.simd_level(request.param):
            yield "cpp"


@pytest.fixture(params=native.simd_levels())
def simd(request):
    with native.simd_level(request.param):
        yield request.param


@pytest.fixture(scope="session")
def gotcha_folder():
    if "TORCHSAR_DATA" not in os.environ:
        pytest.skip("set TORCHSAR_DATA to a folder that holds gotcha/, the measured files")
    return Path(os.environ["TORCHSAR_DATA"]) / "gotcha"
