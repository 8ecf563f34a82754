"""Builds the native ops. Everything else about the package is in pyproject.toml.

TORCHSAR_CUDA=0 leaves the CUDA kernels out.
TORCHSAR_CXXFLAGS adds to the flags here; .ci/run uses it for the sanitized builds.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils import cpp_extension

FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    "-fopenmp",
    "-fvisibility=hidden",
    # These three let loops vectorize. -ffast-math would break the rounding in common/phase.h.
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fstrict-overflow",  # Python's own flags make integers wrap, which keeps some loops scalar
    "-fno-strict-aliasing",
    "-Wno-psabi",
    # The stable ABI of torch 2.9: one build serves that release and every later one.
    "-DTORCH_TARGET_VERSION=0x0209000000000000",
]
EXTRA = os.environ.get("TORCHSAR_CXXFLAGS", "").split()


# Machine code for the A100, L4 and H100 and their kin, and PTX for later cards.
NVCC_FLAGS = [
    "-std=c++20",
    "-O3",
    "--threads=0",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fvisibility=hidden",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_89,code=sm_89",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
]


def files(*patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in Path("csrc").glob(pattern))


def extension(name: str, sources: list[str], **options) -> Extension:
    return cpp_extension.CppExtension(
        name,
        sources,
        depends=files("**/*.h", "**/*.cuh"),
        py_limited_api=True,
        extra_compile_args={"cxx": FLAGS + EXTRA, "nvcc": NVCC_FLAGS},
        extra_link_args=["-fopenmp", *EXTRA],
        **options,
    )


def cuda_toolkit() -> Path | str:
    """The root of a usable toolkit, or the reason that there is none. No GPU need be in sight."""
    if os.environ.get("TORCHSAR_CUDA") == "0":
        return "TORCHSAR_CUDA is 0"
    # The nvcc on the PATH comes last, since it may be a wrapper that lives outside the toolkit.
    on_path = shutil.which("nvcc")
    homes = [
        os.environ.get("CUDA_HOME"),
        "/usr/local/cuda",
        on_path and Path(on_path).resolve().parents[1],
    ]
    home = next((Path(home) for home in homes if home and Path(home, "bin/nvcc").exists()), None)
    if home is None:
        return "nvcc was not found"
    banner = subprocess.run([home / "bin/nvcc", "--version"], capture_output=True, text=True).stdout
    major = int(found[1]) if (found := re.search(r"release (\d+)", banner)) else 0
    if major < 12:
        return f"{home} is not CUDA 12 or newer"
    if torch.version.cuda and int(torch.version.cuda.split(".")[0]) != major:
        return f"{home} is CUDA {major}, but torch was built for CUDA {torch.version.cuda}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cu").touch()
        trial = [home.resolve() / "bin/nvcc", "-std=c++20", "-c", "empty.cu"]
        if subprocess.run(trial, cwd=folder, capture_output=True).returncode:
            return f"the nvcc in {home} does not work with this machine's g++"
    return home


extensions = [extension("torchsar._C", files("*.cpp", "cpu/*.cpp"))]
toolkit = cuda_toolkit()
if isinstance(toolkit, Path):
    cpp_extension.CUDA_HOME = str(toolkit)  # a CPU-only torch does not look for it
    libraries = {
        "library_dirs": [str(toolkit / "lib64"), str(toolkit / "lib")],
        "libraries": ["cudart_static", "dl", "rt"],
    }
    extensions.append(extension("torchsar._cuda", files("cuda/*.cpp", "cuda/*.cu"), **libraries))
else:
    print(f"torchsar: building for the CPU only, because {toolkit}")

setup(
    ext_modules=extensions,
    cmdclass={"build_ext": cpp_extension.BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
