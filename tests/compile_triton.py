"""Compiles the Triton kernels ahead of time, with no GPU, and prints what ptxas says of each.

test_gpu_builds.py runs this in a process of its own, since it must not be interpreted.
"""

import json
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import triton
from kernel_cases import CASES, backproject_case
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from torchsar.backends import triton as kernels
from torchsar.backends.triton import backprojection, common

PTXAS = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"


def kind(value):
    return tuple(map(kind, value)) if isinstance(value, tuple) else mangle_type(value)


def compile_instead(kernel, programs, *arguments, num_warps=4, **constants):
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    constants |= {name: None for name, value in given.items() if value is None}
    signature = {
        name: "constexpr" if name in constants else kind(given[name]) for name in kernel.arg_names
    }
    for arch in (89, 90):
        source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", arch, 32)
        ptx = triton.compile(
            source,
            target=target,
            options={"num_warps": num_warps, "maxnreg": common.MOST_REGISTERS},
        ).asm["ptx"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.ptx").write_text(ptx)
            command = [
                PTXAS,
                "-v",
                f"-arch={re.search(r'.target (sm_[0-9a]+)', ptx)[1]}",
                "kernel.ptx",
            ]
            log = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, check=True
            ).stderr
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill", log)))
        registers = int(re.search(r"Used (\d+) registers", log)[1])
        report = {"arch": arch, "spilled": spilled, "registers": registers, "mma": "mma" in ptx}
        print(json.dumps({"kernel": kernel.__name__} | report))


if __name__ == "__main__":
    common.launch = compile_instead
    backprojection._pulses_at_once = lambda _, real=backprojection._pulses_at_once: real(
        torch.empty(0, device="meta")
    )
    cases = [(name, CASES[name]) for name in ("pad", "cut", "decimate")]
    cases += [("backproject", partial(backproject_case, beam=beam)) for beam in (False, True)]
    for name, case in cases:
        *shapes, tables = case(np.random.default_rng(0), torch.float32)
        x, y = (torch.empty(shape, dtype=torch.complex64) for shape in shapes)
        for variant in (
            [tables, (*tables[:-1], tables[-1].half())] if name == "decimate" else [tables]
        ):
            getattr(kernels, name)(x, y, *variant, False)
            getattr(kernels, name)(y, x, *variant, True)
    kernels.rotate(x[0, 0], x[0, 0], *torch.empty(2, 1, dtype=torch.float64))
