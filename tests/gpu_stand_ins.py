"""The GPU back ends on any machine: the real ones if there is a GPU, and otherwise the CUDA source
under tests/shim and the Triton kernels in their interpreter."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from torchsar import backends
from torchsar.backends import Backend

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")


@cache
def _shim():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "shim.so")
        command = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-w"]
        command += ["-DTORCH_TARGET_VERSION=0x0209000000000000", "-o", library]
        command += [f"-I{path}" for path in cpp_extension.include_paths()]
        command += [Path(__file__).parent / "shim/shim.cpp"]
        command += [f"-L{cpp_extension.library_paths()[0]}", "-ltorch_cpu", "-lc10"]
        subprocess.run(command, check=True)
        torch.ops.load_library(library)
    return Backend.of("cuda", torch.ops.torchsar_shim, backends.gpu_batch)


def find(name):
    if name == "triton":
        pytest.importorskip("triton")
    if name == "cuda" and not ON_GPU:
        return _shim()
    return backends.choose(name, torch.device("cpu") if name == "cpp" else DEVICE)


class Kernels:
    """A back end's kernels for CPU tensors, which are copied to the GPU and back if need be."""

    def __init__(self, name):
        self.backend, self.gpu = find(name), name != "cpp"
        self.slow = self.gpu and not ON_GPU  # the stand-ins get fewer and smaller cases

    def seeds(self, count):
        return range(count // 3 if self.slow else count)

    def __getattr__(self, name):
        kernel = getattr(self.backend, name)

        def on_gpu(*arguments):
            moved = [a.cuda() if isinstance(a, torch.Tensor) else a for a in arguments]
            kernel(*moved)
            for here, there in zip(arguments, moved, strict=True):
                if isinstance(here, torch.Tensor):
                    here.copy_(there)

        return on_gpu if self.gpu and ON_GPU else kernel
