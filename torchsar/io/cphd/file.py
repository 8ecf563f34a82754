"""One channel of a CPHD file: its geometry at once, and its samples on request."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsar import checks, memory, progress
from torchsar.checks import Values
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.io import files, looks
from torchsar.io.acquisition import Acquisition, infer_mode
from torchsar.io.collection import Collection
from torchsar.io.cphd import lighting, metadata, vectors
from torchsar.io.cphd.layout import Channel, Layout, read_layout
from torchsar.io.cphd.signal import Signal, spectrum_length
from torchsar.io.cphd.vectors import TROPOSPHERES, Vectors
from torchsar.io.files import FileWarning, Source
from torchsar.io.frame import Frame
from torchsar.io.gate import Gate
from torchsar.scene import Array

_BLOCK_BYTES = 1 << 20  # stays in cache
_EDGE = 0.1  # of a step, by which a sample may lie outside the band


@dataclass(frozen=True, eq=False, repr=False)
class CphdFile:
    """A channel whose samples are still on disk. Indexing it selects among the valid pulses."""

    layout: Layout
    channel: Channel
    vectors: Vectors
    acquisition: Acquisition
    sign: int  # that the samples follow
    limits: tuple[float, float]  # of the band to read, in Hz
    columns: slice  # that hold it, over all the pulses
    whole: Grid | None = None  # of which any grid that is read is a part

    @cached_property
    def geometry(self) -> Geometry:
        return self._geometry(self.vectors)

    @property
    def frame(self) -> Frame:
        return self.acquisition.frame

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.layout.channels

    def __len__(self) -> int:
        return len(self.vectors.rows)

    def __getitem__(self, pulses: slice | Values) -> CphdFile:
        kept = self.geometry._indices(pulses).numpy()
        selected = self.vectors.select(kept)
        return replace(self, vectors=selected, acquisition=self.acquisition.select(kept))

    def subband(self, low: float, high: float) -> CphdFile:
        """The samples between two frequencies, in Hz."""
        narrow = replace(self, limits=(max(low, self.limits[0]), min(high, self.limits[1])))
        first, stop = narrow._spans()
        if not (low < high and (held := first < stop).any()):
            band = self.vectors.band
            raise ValueError(
                f"{self.layout.path}: no sample lies between {low:.6g} and {high:.6g} Hz, within "
                f"its band of {band.min():.6g} to {band.max():.6g} Hz"
            )
        return replace(narrow, columns=slice(int(first[held].min()), int(stop[held].max())))

    def narrowed(self, share: float) -> CphdFile:
        """The file under this share of its beam's width."""
        beam = self.vectors.beam.copy()
        beam[:, :1] *= share
        return replace(self, vectors=replace(self.vectors, beam=beam))

    def gate(self, grid: Grid, tolerance: float) -> tuple[Vectors, Gate | None]:
        """The vectors as a grid's pixels see them, and the gate that `read` would apply."""
        checks.instance(grid, "grid", Grid)
        if not 0 < tolerance < 1:
            raise ValueError(f"tolerance must be a relative error such as 1e-4, not {tolerance}")
        pixels = looks.pixels_of(self.geometry, self.whole or grid)
        seen = self.vectors.residual(looks.nearest_in(pixels, self.vectors.points))
        return seen, Gate.design(self._geometry(seen), grid, tolerance)

    def read(self, grid: Grid | None = None, *, tolerance: float = 1e-4) -> Collection:
        """Read the samples or, given a grid, only what its pixels need. See `read_cphd`."""
        seen, gate = (self.vectors, None) if grid is None else self.gate(grid, tolerance)
        collected = self._geometry(seen)
        geometry = collected if gate is None else gate.geometry
        shape = len(self), geometry.num_frequencies
        memory.require(8 * shape[0] * shape[1], torch.device("cpu"), f"reading {self.layout.path}")
        samples = torch.from_numpy(np.empty(shape, np.complex64))
        with files.naming(self.layout.path), self.layout.path.open("rb", buffering=0) as stream:
            signal = Signal(stream, self.layout, self.channel, conjugate=self.sign > 0)
            self._stream(signal, seen, gate, samples)
        acquisition = self.acquisition
        if signal.spoiled:
            note = f"zeroed {signal.spoiled:,} vectors whose samples are NaN or infinite"
            warnings.warn(f"{self.layout.path}: {note}", FileWarning, stacklevel=2)
            acquisition = replace(acquisition, notes=(*acquisition.notes, note))
        gated = () if gate is None else (collected, grid)
        return Collection(samples, geometry, acquisition, *gated)

    def __repr__(self) -> str:
        layout, channel = self.layout, self.channel
        lines = [
            f"{layout.path}: CPHD {layout.version}, {memory.describe(layout.signal.size)} of "
            f"{layout.format} in the {layout.domain} domain",
            f"channels: {', '.join(map(str, layout.channels))}",
            f"{channel.vectors:,} vectors of {channel.samples:,} samples, read as {self.geometry}",
        ]
        return "\n  ".join(lines + self.acquisition.describe(self.geometry))

    def _stream(self, signal: Signal, seen: Vectors, gate: Gate | None, samples: Tensor) -> None:
        count = self.columns.stop - self.columns.start
        width = 8 * (count if self.layout.domain == "FX" else self.channel.samples)
        run = max(_BLOCK_BYTES // width, 1) if gate is None else gate.run
        buffer = None if gate is None else samples.new_empty(min(run, len(self)), count)
        factors = _factors(seen) if gate is None else None
        first, stop = (np.clip(end - self.columns.start, 0, count) for end in self._spans())
        partial = (first > 0) | (stop < count)
        for start in range(0, len(self), run):
            part = slice(start, start + run)
            block = samples[part] if buffer is None else buffer[: len(samples[part])]
            signal.read(seen.rows[part], self.columns, block)
            for row in np.flatnonzero(partial[part]):
                spectrum = block.numpy()[row]
                spectrum[: first[start + row]] = spectrum[stop[start + row] :] = 0
            if gate is not None:
                samples[part] = gate.apply(block, part, seen.gain[part], seen.turns[part])
            elif factors is not None:
                scaled = block if factors.is_complex() else torch.view_as_real(block).flatten(1)
                scaled.mul_(factors[part, None])
            progress.advance(len(block) / len(self))

    def _spans(self) -> tuple[Array, Array]:
        """Each vector's first sample inside the band, and the one after its last."""
        seen, length = self.vectors, spectrum_length(self.layout, self.channel)
        low = (np.maximum(seen.band[:, 0], self.limits[0]) - seen.start) / seen.step
        high = (np.minimum(seen.band[:, 1], self.limits[1]) - seen.start) / seen.step
        first, stop = np.ceil(low - _EDGE), np.floor(high + _EDGE) + 1
        return first.clip(0, length).astype(int), stop.clip(0, length).astype(int)

    def _geometry(self, seen: Vectors) -> Geometry:
        transmitter, receiver = seen.antennas.swapaxes(0, 1)
        return Geometry(
            transmitter,
            _shared((seen.start + self.columns.start * seen.step) * seen.scale),
            _shared(seen.step * seen.scale),
            self.columns.stop - self.columns.start,
            reference_range=seen.reference,
            receiver_positions=None if np.array_equal(transmitter, receiver) else receiver,
            beam=lighting.unpacked(seen.beam),
        )


def open_cphd(
    path: Source,
    *,
    channel: str | int | None = None,
    pulses: slice | Values | None = None,
    band: tuple[float, float] | None = None,
    sign: int | None = None,
    troposphere: str = "standard",
    signals: Sequence[int] = (1,),
) -> CphdFile:
    """Read a CPHD file's header and per-vector parameters, but none of its samples.

    Args:
        channel: an identifier, or a polarization such as "HV". The default is the file's reference.
        pulses: a slice, indices or a mask of the channel's vectors, counting invalid ones too.
        band: the lowest and highest frequency to read, in Hz.
        sign: the phase sign that the samples follow. The default is the declared one, except that
            Capella declares +1 and writes -1.
        troposphere: "standard" takes the delay to the reference point as already removed. "remove"
            takes out the declared delay, and "model" that of a mean atmosphere. "vendor" picks
            the one that matches the collector's own images.
        signals: the values of SIGNAL whose vectors are kept. 1 is a normal one.
    """
    if sign not in (None, -1, 1):
        raise ValueError(f"sign must be -1 or +1, not {sign!r}")
    if troposphere not in TROPOSPHERES:
        raise ValueError(f"troposphere must be one of {TROPOSPHERES}, not {troposphere!r}")
    with files.naming(source := files.existing(path)):
        layout = read_layout(source)
        chosen = layout.channel(channel)
        parameters = layout.read_parameters(chosen)
        valid, dropped = vectors.usable(parameters, tuple(signals))
        if not valid.any():
            raise ValueError(f"channel {chosen} has no valid vector: {dropped}")
        rows = _rows(valid, pulses)
        parameters_in_use = parameters if valid.all() else parameters[valid]
        points = vectors.column(parameters_in_use, "SRPPos")
        frame, labels = metadata.frame(layout, points), metadata.labels(layout, chosen)
        mode = infer_mode(points, metadata.identity(layout, "RadarMode/ModeType"))
        slips = list(metadata.slips(layout, chosen, parameters_in_use, mode))

        notes = [f"left out of {chosen.vectors:,} vectors: {dropped}"] if dropped else []
        if sign is None and layout.sign > 0 and "capella" in labels.collector.lower():
            sign = -1
            slips.append("Capella declares the phase sign +1 but writes -1, so -1 is used")
        elif sign not in (None, layout.sign):
            notes.append(f"read with the phase sign {sign:+d}, against the declared one")

        seen = Vectors.of(parameters, rows, frame)
        if layout.domain == "TOA":
            seen = seen.transformed(chosen.samples, spectrum_length(layout, chosen))
        declared = vectors.column(parameters, "TDTropoSRP")[rows]
        choice, delay = vectors.troposphere(troposphere, labels.collector, declared, seen, frame)
        notes.append(f"troposphere: {choice}")
        footprint, dwell = metadata.footprint(layout, frame), metadata.dwell(layout, chosen, frame)
        if mode != "SPOTLIGHT":  # the beam is that of all the vectors, whichever are read
            every = Vectors.of(parameters, np.flatnonzero(valid), frame)
            if (lit := lighting.beam(every, dwell, footprint)) is not None:
                seen = replace(seen, beam=lit[0][np.searchsorted(every.rows, rows)])
                notes.append(lit[1])

        acquisition = Acquisition(
            frame,
            seen.times,
            seen.points,
            labels,
            mode,
            footprint,
            dwell,
            source.resolve(),
            (*notes, *slips),
        )
        everything, sign = (0.0, np.inf), sign or layout.sign
        file = CphdFile(
            layout, chosen, seen.delayed(delay), acquisition, sign, everything, slice(0)
        )
        file = file.subband(*(everything if band is None else band))
    for slip in slips:
        warnings.warn(f"{source}: {slip}", FileWarning, stacklevel=2)
    return file


def read_cphd(
    path: Source, *, grid: Grid | None = None, tolerance: float = 1e-4, **options: Any
) -> Collection:
    """Read a channel of a CPHD file, in a frame with x east, y north and z up.

    Args:
        grid: keep only the ranges of these pixels, as the blocks are read. The result then serves
            this grid alone, and has a wider band than was collected: see `Collection.windowed`.
        tolerance: that of the former to come. The gate adds a tenth of it.
        options: those of `open_cphd`: channel, pulses, band, sign, troposphere and signals.
    """
    return open_cphd(path, **options).read(grid, tolerance=tolerance)


def _rows(valid: Array, pulses: slice | Values | None) -> Array:
    rows = np.arange(len(valid))
    if pulses is not None:
        index = pulses if isinstance(pulses, slice) else checks.as_tensor(pulses, "pulses").numpy()
        try:
            rows = np.atleast_1d(rows[index])
        except IndexError as error:
            raise ValueError(f"pulses must index its {len(valid):,} vectors: {error}") from error
    if not valid[rows].any():
        raise ValueError(f"pulses selects no valid one of its {len(valid):,} vectors")
    return rows[valid[rows]]


def _factors(seen: Vectors) -> Tensor | None:
    """What each vector is multiplied by, in the cheapest type that holds it."""
    if seen.turns.any():
        return torch.from_numpy((seen.gain * np.exp(2j * np.pi * seen.turns)).astype(np.complex64))
    return None if (seen.gain == 1).all() else torch.from_numpy(seen.gain.astype(np.float32))


def _shared(values: Array) -> Array | float:
    """One number, where the pulses differ only by rounding."""
    return float(values[0]) if np.ptp(values) <= 1e-15 * np.abs(values[0]) else values
