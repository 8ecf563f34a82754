"""What each of test_distributed.py's two processes runs: `ranks.py folder`."""

import sys
from dataclasses import replace
from pathlib import Path

import scenes
import torch
from cases import SMALL, image_error, relative_error, white
from torch.nn.parallel import DistributedDataParallel

import torchsar
from torchsar import FactorizedBackprojection, distributed


def shared_images(rank):
    strip = scenes.strip(3, 200, 48)
    for scene in (SMALL["north-up"](), strip, replace(strip, shape=(1, 1))):
        former, x = FactorizedBackprojection(scene.grid(), scene.geometry()), white(scene, 2)
        for by in distributed.WAYS:
            shared = distributed.Shared(former, by)
            image = shared(x[:, shared.pulses])
            if by == "pulses" or scene is strip:
                assert shared.pulses.stop - shared.pulses.start < 0.7 * x.shape[1]
            assert (image is None) == (rank > 0)
            assert rank or image_error(scene, x[1], image[1]) < 3e-4


def shared_files(rank, folder):
    if (strip := folder / "strip.cphd").exists():
        tight = {"algorithm": "exact", "tolerance": 1e-5}
        image, alone = (
            torchsar.form_image(strip, share="tiles", **tight),
            torchsar.form_image(strip, **tight),
        )
        assert rank or relative_error(image.pixels, alone.pixels) < 1e-5
    alone = torchsar.form_image(folder / "a.cphd").pixels
    for source in (folder / "a.cphd", torchsar.io.read_cphd(folder / "a.cphd")):
        for by in distributed.WAYS:
            image = torchsar.form_image(source, share=by)
            assert image is None if rank else relative_error(image.pixels, alone) < 3e-4


class Model(torch.nn.Module):
    def __init__(self, scene):
        super().__init__()
        self.phase = torch.nn.Parameter(torch.zeros(len(scene.positions), 1))
        self.former = FactorizedBackprojection(scene.grid(), scene.geometry())

    def forward(self, x):
        return (self.former(x * torch.exp(1j * self.phase)).abs() ** 4).mean()


def data_parallel(rank):
    scene = scenes.chip(48)
    x, together, alone = white(scene, 2), Model(scene), Model(scene)
    parallel = DistributedDataParallel(together)
    parallel(x[rank]).backward()
    alone(x).backward()
    assert relative_error(together.phase.grad, alone.phase.grad) < 1e-5


if __name__ == "__main__":
    with distributed.joined(torch.device("cpu")):
        rank, folder = torch.distributed.get_rank(), Path(sys.argv[1])
        shared_images(rank)
        shared_files(rank, folder)
        data_parallel(rank)
        (folder / f"passed-{rank}").touch()
