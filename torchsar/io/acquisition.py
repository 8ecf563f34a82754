"""Where, when and by what a collection was taken."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval2d

from torchsar.geometry import Geometry
from torchsar.io import looks
from torchsar.io.frame import Frame
from torchsar.scene import Array, Pulses

_STILL = 1e-3  # metres that a fixed reference point may wander, by rounding
_ONE_PLATFORM = 1e-3


@dataclass(frozen=True, eq=False)
class Dwell:
    """When the beam is on each point of the scene: polynomials in the image area's coordinates.

    A local point `x` has the coordinates `axes @ (x - origin)`, in metres.
    """

    origin: Array  # [3]
    axes: Array  # [2, 3]
    center: Array  # [i, j]: the coefficients of the centre of dwell, in seconds
    duration: Array  # likewise

    def times(self, points: Array) -> tuple[Array, Array]:
        """The centre and the duration of the dwell on `[..., 3]` points."""
        x, y = np.moveaxis((np.asarray(points) - self.origin) @ self.axes.T, -1, 0)
        return polyval2d(x, y, self.center), polyval2d(x, y, self.duration)


@dataclass(frozen=True, eq=False)
class Labels:
    """A collection's names and markings, which the writers pass on."""

    collector: str = "torchsar"
    name: str = "simulated"
    illuminator: str = ""  # of a bistatic pair
    start: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    channel: str = "1"
    polarization: str = ""  # transmit, then receive, as "H:V"
    classification: str = "UNCLASSIFIED"
    release: str = "UNRESTRICTED"


@dataclass(frozen=True, eq=False, repr=False)
class Acquisition:
    """What is known of a collection beyond its geometry. Points are in the local frame."""

    frame: Frame
    times: Array  # [pulses]: seconds from `labels.start` until each pulse reaches the scene
    reference_points: Array  # [pulses, 3]: where each pulse's phase is zero
    labels: Labels
    mode: str = "SPOTLIGHT"  # or "STRIPMAP" or "DYNAMIC STRIPMAP"
    footprint: Array | None = None  # [4, 3]: the corners of the area meant to be imaged
    dwell: Dwell | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()  # what the reader chose, corrected or left out

    @property
    def moving(self) -> bool:
        """Whether the reference point moves, as in stripmap and sliding spotlight."""
        return self.mode != "SPOTLIGHT"

    def select(self, pulses: Array) -> Acquisition:
        return replace(
            self, times=self.times[pulses], reference_points=self.reference_points[pulses]
        )

    def seeing(self, pulses: Pulses, points: Array, *, fringe: bool = False) -> Array:
        """The indices of the pulses whose beam is on some of the area that `[n, 3]` points span.

        The pulses' own beam decides, with its soft edge if `fringe`, or else the file's dwell.
        """
        seen = np.ones(len(pulses), bool)
        if pulses.beam is not None:
            offsets, reach = pulses.off_beam(points[None])[0], 1 + fringe * pulses.beam[0, 4]
            seen = (offsets.min(0) <= reach) & (offsets.max(0) >= -reach)
        elif self.moving and self.dwell is not None:
            center, duration = self.dwell.times(points)
            first, last = (center - duration / 2).min(), (center + duration / 2).max()
            seen = (self.times >= first) & (self.times <= last)
        return np.flatnonzero(seen) if seen.sum() > 1 else np.arange(len(pulses))

    def ground_axes(self, pulses: Pulses, point: Array) -> Array:
        """Along and across a strip, however its beam is squinted, or else cross-range and range."""
        axes = looks.ground_axes(pulses.select(self.seeing(pulses, point[None])), point)
        first, last = self.reference_points[pulses.order[0, [0, -1]]] * (1, 1, 0)
        if pulses.beam is None or not (travel := (last - first) @ axes[0]):
            return axes
        along = looks.unit((last - first) / travel)
        return np.stack([along, np.cross(looks.UP, along)])

    def identity(self, pulses: Pulses) -> dict[str, Any]:
        """The fields with which both CPHD and SICD open."""
        labels, ends = self.labels, pulses.antennas[0]
        # One platform moves between sending and receiving too, but by a tiny part of the range.
        apart = np.linalg.norm(ends[0] - ends[-1], axis=-1).max() / np.abs(ends).max()
        bistatic = bool(labels.illuminator) or apart > _ONE_PLATFORM
        return {
            "CollectorName": labels.collector,
            **({"IlluminatorName": labels.illuminator or "unknown"} if bistatic else {}),
            "CoreName": labels.name,
            "CollectType": "BISTATIC" if bistatic else "MONOSTATIC",
            "RadarMode": {"ModeType": self.mode},
            "Classification": labels.classification,
        }

    def describe(self, geometry: Geometry) -> list[str]:
        labels, middle = self.labels, len(self.times) // 2
        sight = geometry.positions[middle].numpy(force=True) - self.reference_points[middle]
        distance = np.linalg.norm(sight)
        polarization = f" ({labels.polarization})" if labels.polarization else ""
        lines = [
            f"{labels.collector}, {self.mode.lower()}, channel {labels.channel}{polarization}",
            f"{labels.start:%Y-%m-%d %H:%M:%S} UTC for {np.ptp(self.times):.3g} s, from "
            f"{distance / 1e3:.4g} km at {np.degrees(np.arcsin(sight[2] / distance)):.1f} degrees "
            "of grazing",
            repr(self.frame),
        ]
        if self.footprint is not None:
            sides = np.linalg.norm(np.diff(self.footprint[:3], axis=0), axis=-1)
            lines[-1] += ", scene {:,.0f} x {:,.0f} m".format(*sides)
        return [*lines, *self.notes]


def infer_mode(reference_points: Array, declared: str = "") -> str:
    """The reference point's motion decides between spotlight and the rest, whatever is declared."""
    if np.ptp(reference_points, axis=0).max() <= _STILL:
        return "SPOTLIGHT"
    return "STRIPMAP" if declared == "STRIPMAP" else "DYNAMIC STRIPMAP"
