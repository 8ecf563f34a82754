"""Builds the native ops. Everything else about the package is in pyproject.toml.

TORCHSAR_CXXFLAGS adds to the flags here; .ci/run uses it for the sanitized builds.
"""

import os
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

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
    "-fno-strict-aliasing",
    "-Wno-psabi",
    # The stable ABI of torch 2.9: one build serves that release and every later one.
    "-DTORCH_TARGET_VERSION=0x0209000000000000",
]
EXTRA = os.environ.get("TORCHSAR_CXXFLAGS", "").split()


def files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("csrc").rglob(pattern))


setup(
    ext_modules=[
        CppExtension(
            "torchsar._C",
            files("*.cpp"),
            depends=files("*.h"),
            py_limited_api=True,
            extra_compile_args={"cxx": FLAGS + EXTRA},
            extra_link_args=["-fopenmp", *EXTRA],
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
