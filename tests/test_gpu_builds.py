"""The GPU kernels compile for real cards without spilling registers. No GPU is needed."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from torchsar.backends import _KERNELS, native

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_kernels_spill_nothing_in_float32(tmp_path):
    command = [
        "nvcc",
        "-std=c++20",
        "-O3",
        "--expt-relaxed-constexpr",
        "-arch=sm_90",
        "-cubin",
        "-Xptxas=-v",
    ]
    command += [ROOT / "csrc/cuda/launch.cu", "-o", tmp_path / "kernels.cubin"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    spills = dict(
        re.findall(r"properties for \w+?\d+([a-z_]+_kernelIf\w*)\n.*?(\d+) bytes spill stores", log)
    )
    assert len(spills) == 16
    assert set(spills.values()) == {"0"}


@pytest.mark.skipif(not importlib.util.find_spec("torchsar._cuda"), reason="CUDA was not built")
def test_the_cuda_library_adds_a_kernel_to_every_op():
    assert native.load_cuda()
    for name in _KERNELS:
        assert torch._C._dispatch_has_kernel_for_dispatch_key(f"torchsar::{name}", "CUDA")


def test_triton_kernels_compile_for_sm_89_and_sm_90_and_spill_nothing():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, ROOT / "tests/compile_triton.py"]
    printed = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    reports = [json.loads(line) for line in printed.splitlines()]
    assert len(reports) == 2 * 13
    assert [report for report in reports if report["spilled"]] == []
    assert all(report["mma"] for report in reports if report["kernel"] in ("_forward", "_adjoint"))
