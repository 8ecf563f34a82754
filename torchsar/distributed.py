"""One image from several processes, over `torch.distributed`. See docs/distributed.md.

The sum splits either way with no loss: each rank forms a band of the pixels from the pulses that
light it, or all the pixels from its own run of pulses. Rank 0 gets the image.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist

from torchsar import backends, checks
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.io import looks
from torchsar.nn import Former
from torchsar.plan import parts

__all__ = ["Shared", "joined"]

WAYS = ("tiles", "pulses")
_MESSAGE = 1 << 19  # pixels
_PATIENCE = timedelta(days=7)  # a rank may wait for another's long job, and a dead one is noticed


@contextmanager
def joined(device: torch.device | None = None) -> Iterator[torch.device]:
    """Join the other ranks that `torchrun` started, and give this rank's device.

    That is its own GPU, with NCCL, if there are any, and otherwise the CPU, with gloo.
    """
    if device is None or device.type == "cuda":
        count, local = torch.cuda.device_count(), int(os.environ.get("LOCAL_RANK", "0"))
        device = torch.device("cuda", local % count) if count else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield device
    finally:
        dist.destroy_process_group()


@dataclass(frozen=True)
class Share:
    """This rank's part of a sum. With more ranks than work, `pulses` may be empty."""

    by: str
    pulses: slice
    grid: Grid
    whole: tuple[int, int]  # the image's shape
    axis: int  # along which the bands are cut

    @classmethod
    def of(cls, geometry: Geometry, grid: Grid, by: str) -> Share:
        if by not in WAYS:
            raise ValueError(f"an image is shared out by {' or '.join(WAYS)}, not {by!r}")
        if not dist.is_initialized():
            raise ValueError(
                "there are no ranks to share with: start with torchrun, and work inside "
                "`with torchsar.distributed.joined():`"
            )
        pulses, pixels = looks.pulses_of(geometry), looks.pixels_of(geometry, grid)
        if by == "pulses":
            return cls(by, _part(len(pulses), dist.get_rank()), grid, grid.shape, 0)

        # Bands of range let a gate drop the most. Bands along a strip need the fewest pulses.
        sides = pixels.points(*pixels.landmarks())[:, [1, 7, 3, 5]]
        some = pulses.select(pulses.spread(9))
        values = (some.ranges(sides) if pulses.beam is None else some.off_beam(sides))[0]
        axis = int(np.abs(values[0::2] - values[1::2]).mean(-1).argmax())
        box = _band(grid.shape, axis, dist.get_rank())
        if box[axis].start == box[axis].stop:
            return cls(by, slice(0, 0), grid, grid.shape, axis)
        run = np.arange(len(pulses))
        if pulses.beam is not None:
            run = parts.lit(pulses, pixels.crop(*box), run)[0]
        needed = slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0, 0)
        return cls(by, needed, grid.crop(*box), grid.shape, axis)

    @property
    def idle(self) -> bool:
        return self.pulses.start == self.pulses.stop

    def collect(self, part: Tensor | None, like: Tensor) -> Tensor | None:
        """The whole image on rank 0, and None on the others. An idle rank gives no `part`.

        `like` has the image's batch, dtype and device.
        """
        rank, wire = (
            dist.get_rank(),
            torch.device("cuda" if dist.get_backend() == "nccl" else "cpu"),
        )
        if part is None:
            box = _band(self.whole, self.axis, rank)
            shape = self.whole if self.by == "pulses" else tuple(s.stop - s.start for s in box)
            part = like.new_zeros(*like.shape[:-2], *shape)
        if self.by == "pulses":
            dist.reduce(torch.view_as_real(part := part.to(wire)), 0)
            return None if rank else part.to(like.device)

        if rank:
            for piece in _pieces(part):
                dist.send(torch.view_as_real(piece.to(wire)), 0)
            return None
        image = backends.choose("auto", like.device).allocate(
            (*like.shape[:-2], *self.whole), like, zeros=False
        )
        image[..., *_band(self.whole, self.axis, 0)] = part
        for other in range(1, dist.get_world_size()):
            for piece in _pieces(image[..., *_band(self.whole, self.axis, other)]):
                arrived = piece.new_empty(piece.shape, device=wire)
                dist.recv(torch.view_as_real(arrived), other)
                piece.copy_(arrived)
        return image


class Shared(nn.Module):
    """A former's image, from every rank together. Each rank builds this from the same former.

    Call it with `samples[..., shared.pulses, :]`, which is all that this rank needs to hold. Rank 0
    gets the image, and the others get None. It records no gradients: to train on several ranks,
    put a plain former inside `DistributedDataParallel`.

    Args:
        former: one with its own geometry.
        by: "tiles" or "pulses".
    """

    def __init__(self, former: Former, by: str = "tiles") -> None:
        super().__init__()
        checks.instance(former, "former", Former)
        if former.geometry is None:
            raise ValueError("former needs its geometry from its constructor, to be shared out")
        self._share = share = Share.of(former.geometry, former.grid, by)
        self._count, settings = former.geometry.num_frequencies, former._settings
        self.part = None
        if not share.idle:
            self.part = type(former)(
                share.grid,
                former.geometry.select(share.pulses),
                tolerance=settings.tolerance,
                window=settings.window.select(looks.pulses_of(former.geometry), share.pulses),
                backend=settings.backend,
            ).to(settings.home)

    @property
    def pulses(self) -> slice:
        return self._share.pulses

    @torch.no_grad()
    def forward(self, samples: Tensor) -> Tensor | None:
        checks.signal(samples, "samples")
        mine = self.pulses.stop - self.pulses.start, self._count
        if samples.shape[-2:] != mine:
            raise ValueError(
                f"samples must have shape [..., {mine[0]}, {mine[1]}] on this rank, not "
                f"{list(samples.shape)}: give samples[..., shared.pulses, :]"
            )
        return self._share.collect(None if self.part is None else self.part(samples), samples)


def _part(total: int, rank: int) -> slice:
    ranks = dist.get_world_size()
    return slice(rank * total // ranks, (rank + 1) * total // ranks)


def _band(shape: tuple[int, int], axis: int, rank: int) -> tuple[slice, slice]:
    rows, columns = (_part(n, rank) if k == axis else slice(0, n) for k, n in enumerate(shape))
    return rows, columns


def _pieces(band: Tensor) -> Iterator[Tensor]:
    """Runs of rows, small enough to stay in cache on their way into the image."""
    if band.numel():
        for image in band.view(-1, *band.shape[-2:]):
            yield from image.split(max(_MESSAGE // band.shape[-1], 1))
