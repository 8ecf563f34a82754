import os
from pathlib import Path

import pytest
import torch

os.environ["MPLBACKEND"] = "Agg"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # it must be set before Triton is imported

import gpu_stand_ins

from torchsar.backends import native


def pytest_collection_modifyitems(items):
    for item in items:
        interpreted = "triton" in item.name and not gpu_stand_ins.ON_GPU
        if interpreted or item.path.name == "test_gpu_builds.py":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=[*native.simd_levels(), "torch"])
def backend(request):
    """The name of each CPU back end, with the C++ one at every SIMD level that the machine has."""
    if request.param == "torch":
        yield "torch"
    else:
        with native.simd_level(request.param):
            yield "cpp"


@pytest.fixture(params=native.simd_levels())
def simd(request):
    with native.simd_level(request.param):
        yield request.param


@pytest.fixture(params=[*native.simd_levels(), "cuda", "triton"])
def kernels(request):
    """Each set of kernels, taking CPU tensors. With no GPU, the last two run on their stand-ins."""
    if request.param in ("cuda", "triton"):
        yield gpu_stand_ins.Kernels(request.param)
    else:
        with native.simd_level(request.param):
            yield gpu_stand_ins.Kernels("cpp")


@pytest.fixture(scope="session")
def gotcha_folder():
    if "TORCHSAR_DATA" not in os.environ:
        pytest.skip("set TORCHSAR_DATA to a folder that holds gotcha/, the measured files")
    return Path(os.environ["TORCHSAR_DATA"]) / "gotcha"
