"""Where the antennas were and which frequencies they sampled: the home of the signal model.

    image[x] = sum over p, n of  samples[p, n] exp(+j 4 pi f_n (R(p, x) - reference_range[p]) / c)

`f_n = start_frequency + n frequency_step`, and `R` is the mean of the distances from `x` to the
transmitter and to the receiver. Under a moving beam, each term has the weight of `torchsar.beam`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchsar import checks, tracing
from torchsar.beam import Beam, weight
from torchsar.checks import Values
from torchsar.value import Value

LIGHT_SPEED = 299_792_458.0


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Geometry(Value):
    """The pulses of a collection, in metres and hertz. Leading dimensions are a batch.

    Args:
        positions: `[..., pulses, 3]`, the transmitter, which also receives unless
            `receiver_positions` is given.
        start_frequency: of sample 0. A number, or anything that broadcasts to `[..., pulses]`.
        frequency_step: between samples, shaped likewise. It may be negative.
        num_frequencies: samples per pulse.
        reference_range: `[..., pulses]`, the range at which a scatterer's phase is zero. By default
            it is the range to the origin. Positions that require a gradient need it given.
        receiver_positions: `[..., pulses, 3]`, or `[3]` for a receiver that stands still.
        beam: for stripmap and sliding spotlight. By default every pulse lights every pixel.
    """

    positions: Tensor
    start_frequency: Tensor
    frequency_step: Tensor
    num_frequencies: int
    reference_range: Tensor
    receiver_positions: Tensor | None
    beam_table: Tensor | None  # as `Beam.table` describes

    def __init__(
        self,
        positions: Values,
        start_frequency: Values,
        frequency_step: Values,
        num_frequencies: int,
        *,
        reference_range: Values | None = None,
        receiver_positions: Values | None = None,
        beam: Beam | None = None,
    ) -> None:
        track = checks.ends_with(checks.real(positions, "positions"), "positions", "pulses", 3)
        pulses, device = track.shape[-2], track.device
        step = checks.per_pulse(frequency_step, "frequency_step", track)
        self._set(
            positions=track,
            start_frequency=checks.per_pulse(start_frequency, "start_frequency", track),
            frequency_step=checks.nonzero(step, "frequency_step"),
            num_frequencies=checks.count(num_frequencies, "num_frequencies"),
            receiver_positions=None,
            beam_table=_beam_table(beam, track),
        )
        if receiver_positions is not None:
            receiver = checks.real(receiver_positions, "receiver_positions", device)
            if receiver.shape == (3,) or receiver.shape[-2:] == (1, 3):
                receiver = receiver.expand(*receiver.shape[:-2], pulses, 3)
            self._set(
                receiver_positions=checks.ends_with(receiver, "receiver_positions", pulses, 3)
            )
            checks.broadcast(positions=track.shape[:-2], receiver_positions=receiver.shape[:-2])

        if reference_range is not None:
            reference = checks.per_pulse(reference_range, "reference_range", track)
        elif any(map(tracing.requires_grad, self._ends())):
            raise ValueError(
                "positions that require a gradient need reference_range given: computing it from "
                "them would cancel the motion being learned. Use geometry.shifted(offset)"
            )
        else:
            reference = self.ranges(track.new_zeros(1, 3))[..., 0]
        self._set(reference_range=reference.expand(*reference.shape[:-1], pulses))
        self.batch_shape  # noqa: B018 (raises unless the batches broadcast)
        self._warn_of_units(positions=positions, receiver_positions=receiver_positions,
                            reference_range=reference_range)  # fmt: skip

    @property
    def num_pulses(self) -> int:
        return self.positions.shape[-2]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return checks.broadcast(
            positions=self.positions.shape[:-2],
            receiver_positions=self._ends()[-1].shape[:-2],
            start_frequency=self.start_frequency.shape[:-1],
            frequency_step=self.frequency_step.shape[:-1],
            reference_range=self.reference_range.shape[:-1],
            beam=() if self.beam_table is None else self.beam_table.shape[:-2],
        )

    def frequencies(self) -> Tensor:
        """Every sample's frequency, in a shape that broadcasts to `[..., pulses, frequencies]`."""
        n = torch.arange(self.num_frequencies, device=self.positions.device)
        return self.start_frequency[..., None] + n * self.frequency_step[..., None]

    def ranges(self, points: Values) -> Tensor:
        """`R` for `[..., count, 3]` points, as `[..., pulses, count]`."""
        points = checks.ends_with(
            checks.real(points, "points", self.positions.device), "points", "count", 3
        )
        legs = [(end[..., None, :] - points[..., None, :, :]).norm(dim=-1) for end in self._ends()]
        return (legs[0] + legs[-1]) / 2

    def with_beam(self, beam: Beam | None) -> Geometry:
        """The same pulses under another beam, or under none."""
        lit = self._replace(beam_table=_beam_table(beam, self.positions))
        lit.batch_shape  # noqa: B018 (raises unless the batches broadcast)
        return lit

    def beam_weights(self, points: Values, droop: float = 0.0) -> Tensor:
        """The beam's `[..., pulses, count]` weights at `[..., count, 3]` points.

        They are constants, with no gradient. `droop` is that of a named window.
        """
        points = checks.ends_with(
            checks.real(points, "points", self.positions.device), "points", "count", 3
        )
        return self._lit(points[..., None, :, :], droop)

    def _lit(self, paths: Tensor, droop: float = 0.0) -> Tensor:
        """`beam_weights` for points that may move: `[..., pulses or 1, count, 3]`."""
        looks = (paths - self.positions[..., None, :]).detach()
        if self.beam_table is None:
            return torch.ones_like(looks[..., 0])
        table = self.beam_table.mT[..., None, :]
        ahead = (looks * table[..., :3]).sum(-1) / looks.norm(dim=-1).clamp(min=1e-30)
        return weight(ahead - table[..., 3], table[..., 4], droop)

    def shifted(self, offset: Values) -> Geometry:
        """The track moved by `offset`, `[3]` or `[..., pulses, 3]`, with the same reference range.

        Both ends of a bistatic pair move. This is the way to learn a track.
        """
        move = checks.ends_with(checks.real(offset, "offset", self.positions.device), "offset", 3)
        if move.ndim > 1 and move.shape[-2] != 1:
            checks.ends_with(move, "offset", self.num_pulses, 3)
        checks.broadcast(geometry=self.batch_shape, offset=move.shape[:-2])
        receiver = None if self.receiver_positions is None else self.receiver_positions + move
        return self._replace(positions=self.positions + move, receiver_positions=receiver)

    def select(self, pulses: slice | Values) -> Geometry:
        """The geometry of `samples[..., pulses, :]`, for a slice, indices or a mask."""
        kept, changes = self._indices(pulses), {}
        for name, tensor in self._tensors().items():
            axis = -2 if name.endswith("positions") else -1
            if tensor.ndim and tensor.shape[axis] == self.num_pulses:
                changes[name] = tensor.index_select(axis, kept.to(tensor.device))
        return self._replace(**changes)

    def __repr__(self) -> str:
        parts = [f"{self.num_pulses} pulses x {self.num_frequencies} frequencies"]
        if (band := self._band()) is not None:
            parts.append(f"{band[0] / 1e9:.4g} to {band[1] / 1e9:.4g} GHz")
        if self.receiver_positions is not None:
            parts.append("bistatic")
        if self.beam_table is not None:
            parts.append("moving beam")
        if self.batch_shape:
            parts.append(f"batch {list(self.batch_shape)}")
        return f"Geometry({', '.join(parts)})"

    def _indices(self, pulses: slice | Values) -> Tensor:
        chosen = pulses if isinstance(pulses, slice) else checks.as_tensor(pulses, "pulses").cpu()
        problem = (
            f"pulses must be a slice, indices or a mask that selects some of {self.num_pulses}"
        )
        try:
            kept = torch.arange(self.num_pulses, device="cpu")[chosen]
        except IndexError as error:
            raise ValueError(problem) from error
        if kept.ndim != 1 or not len(kept):
            raise ValueError(problem)
        return kept

    def _core(self, name: str) -> Any:
        value = getattr(self, name)
        core = [self.num_pulses, 3] if name.endswith("positions") else [self.num_pulses]
        if name == "beam_table":
            core = [5, *core]
        return value.expand(*self.batch_shape, *core) if isinstance(value, Tensor) else value

    def _ends(self) -> list[Tensor]:
        return [end for end in (self.positions, self.receiver_positions) if end is not None]

    def _band(self) -> tuple[float, float] | None:
        """The lowest and highest frequency, where they can be read."""
        last = self.start_frequency + (self.num_frequencies - 1) * self.frequency_step
        edges = checks.readable(torch.cat([self.start_frequency.flatten(), last.flatten()]))
        return (
            None if edges is None or not edges.numel() else (edges.min().item(), edges.max().item())
        )

    def _warn_of_units(self, **given: Any) -> None:
        if (band := self._band()) is None:
            return
        highest = max(map(abs, band))
        start, step = (
            torch.func.debug_unwrap(part).abs().max().item()
            for part in (self.start_frequency, self.frequency_step)
        )
        if highest < 1e5 or 0 < start < 1e3 or (step < 1e-8 * start and self.num_frequencies > 1):
            checks.warn(
                f"start_frequency is {start:.4g} and frequency_step is {step:.4g}: one looks like "
                "GHz or MHz. Give both in Hz"
            )
            return
        for name, value in given.items():
            if value is not None and checks.warn_if_coarse(value, name, LIGHT_SPEED / highest):
                return


def _beam_table(beam: Beam | None, track: Tensor) -> Tensor | None:
    if beam is None:
        return None
    checks.instance(beam, "beam", Beam)
    return beam.table(track)
