"""A beam that moves with the antenna, so that each pixel sums only the pulses that light it.

A pulse's weight at a pixel depends on how far the pixel lies off the beam's middle,

    b = (axis . look - (ahead + behind) / 2) / ((ahead - behind) / 2)

where `look` is the unit vector from the transmitter to the pixel, and `ahead` and `behind` are the
sines of `squint + width / 2` and `squint - width / 2`. `weight` turns `b` into the weight.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.dwell import TRACK_DEGREE, fit

_MOST_MISFIT = 0.02  # of a track from its polynomial, as a share of its size


def weight(offset: Any, edge: Any, droop: Any) -> Any:
    """The azimuth window at `b`, for tensors or arrays. csrc/common/beam.h repeats it.

    It is 1/2 at `|b| = 1`, and falls from 1 to 0 over `edge` on either side of that, as the
    integral of `(1 - s^2)^4`. A named window multiplies it by `1 - droop sin^2(pi b / 2)`.
    """
    s = ((1 - abs(offset)) / edge).clip(-1, 1)
    t = (1 - abs(s)) / 2  # counted from the nearer end, where small weights keep their digits
    tail = (t * t) ** 2 * t * (126 + t * (-420 + t * (540 + t * (-315 + 70 * t))))
    sine = (torch.sin if isinstance(offset, Tensor) else np.sin)(math.pi / 2 * offset)
    return (tail + (s > 0) * (1 - 2 * tail)) * (1 - droop * sine * sine)


@dataclass(frozen=True, eq=False)
class Beam:
    """The part of the antenna's beam to sum over. Give it to a `Geometry`.

    Args:
        width: in radians, between the two directions at which a pulse counts half.
        squint: of its middle, in radians ahead of broadside. Both are numbers or `[..., pulses]`.
        boresight: `[3]` or `[..., pulses, 3]`, where its middle points, in place of `squint`.
        axis: shaped likewise, the direction that counts as ahead. By default it is that of the
            track, smoothed, with the pulses in their stored order.
        edge: the share of the half width over which the weight falls, on either side of a half.
            A softer edge lowers the sidelobes, and is quicker to factorize.
    """

    width: Values
    squint: Values = 0.0
    boresight: Values | None = None
    axis: Values | None = None
    edge: float = 0.25

    @classmethod
    def from_doppler(
        cls,
        centroid: Values,
        bandwidth: Values,
        *,
        speed: float,
        wavelength: float,
        edge: float = 0.25,
    ) -> Beam:
        """From the Doppler centroid, which is positive ahead, and the band about it, in hertz."""
        middle, band = checks.real(centroid, "centroid"), checks.real(bandwidth, "bandwidth")
        checks.broadcast(centroid=middle.shape, bandwidth=band.shape)
        if not (speed > 0 and wavelength > 0):
            raise ValueError(f"speed and wavelength must be positive, not {speed} and {wavelength}")
        sines = [(middle + side * band / 2) * wavelength / (2 * speed) for side in (1, -1)]
        if any((sine.abs() > 1).any() for sine in sines):
            raise ValueError(
                f"centroid and bandwidth reach past {2 * speed / wavelength:.6g} Hz, the most "
                "Doppler that this speed and wavelength give"
            )
        return cls._between(sines[0], sines[1], None, edge)

    @classmethod
    def from_dwell(
        cls,
        positions: Values,
        times: Values,
        points: Values,
        center: Values,
        dwell: Values,
        *,
        edge: float = 0.25,
    ) -> Beam:
        """The beam that best gives these points their dwell, as a CPHD file's polynomials state it.

        Args:
            positions, times: `[pulses, 3]` of the transmitter, and `[pulses]` in seconds.
            points: `[count, 3]`, some dozens that cover the scene.
            center, dwell: `[count]`, when each is in the middle of the beam and for how long.
        """
        given = {
            "positions": positions,
            "times": times,
            "points": points,
            "center": center,
            "dwell": dwell,
        }
        track, when, ground, middle, length = (
            checks.real(value, name).numpy(force=True) for name, value in given.items()
        )
        if track.shape != (when.size, 3) or when.size < 2:
            raise ValueError("positions must be [pulses, 3], for two or more times")
        if ground.shape != (middle.size, 3) or length.shape not in ((), middle.shape):
            raise ValueError("points must be [count, 3], with a center and a dwell for each")
        if len(np.unique(middle)) < 4:
            raise ValueError("points must lie in four or more places along the track")
        if not (length > 0).all():
            raise ValueError("dwell must be positive")
        found = fit(track, when, ground, middle, np.broadcast_to(length, middle.shape))
        axis, ahead, behind = map(torch.from_numpy, found)
        return cls._between(ahead, behind, axis, edge)

    @classmethod
    def _between(cls, ahead: Tensor, behind: Tensor, axis: Tensor | None, edge: float) -> Beam:
        """From the sines of its two edges."""
        front, back = ahead.asin(), behind.asin()
        return cls(front - back, (front + back) / 2, axis=axis, edge=edge)

    def table(self, track: Tensor) -> Tensor:
        """`[..., 5, pulses]` for a `[..., pulses, 3]` track: `b = table[:3] . look - table[3]`,
        and the edge."""
        if not (isinstance(self.edge, (int, float, np.floating)) and 0.02 <= self.edge <= 1):
            raise ValueError(f"edge must be a number from 0.02 to 1, not {self.edge!r}")
        axis = (
            _heading(track.detach()) if self.axis is None else _directions(self.axis, "axis", track)
        )
        width, squint = (
            checks.per_pulse(value, name, track)
            for name, value in (("width", self.width), ("squint", self.squint))
        )
        if self.boresight is not None:
            squint = (
                squint + (axis * _directions(self.boresight, "boresight", track)).sum(-1).asin()
            )
        if width.requires_grad or squint.requires_grad or axis.requires_grad:
            raise ValueError("a beam is constant: detach what it is made from")
        valid = checks.readable((width > 0) & (squint.abs() + width / 2 <= math.pi / 2 + 1e-9))
        if valid is not None and not valid.all():
            raise ValueError(
                "a beam's width must be positive, and with its squint it must stay within pi / 2 "
                "of broadside: give both in radians"
            )
        middle, half = squint.sin() * (width / 2).cos(), squint.cos() * (width / 2).sin()
        rows = [part / half for part in (*axis.unbind(-1), middle)]
        edge = track.new_full(track.shape[-2:-1], self.edge)
        return torch.stack(torch.broadcast_tensors(*rows, edge), -2)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=-1, keepdim=True)


def _directions(value: Values, name: str, track: Tensor) -> Tensor:
    vectors = checks.ends_with(checks.real(value, name, track.device), name, 3)
    if vectors.ndim > 1 and vectors.shape[-2] != 1:
        checks.ends_with(vectors, name, track.shape[-2], 3)
    if (lengths := checks.readable(vectors.norm(dim=-1))) is not None and not lengths.all():
        raise ValueError(f"{name} must not be zero: it is a direction")
    return _unit(vectors)


def _heading(track: Tensor) -> Tensor:
    """The direction of flight, from a polynomial in the distance flown."""
    flown = track.diff(dim=-2, prepend=track[..., :1, :]).norm(dim=-1).cumsum(-1)
    if (total := checks.readable(flown[..., -1])) is not None and not total.all():
        raise ValueError("a beam on an antenna that does not move needs its axis given")
    x = (2 * flown / flown[..., -1:] - 1)[..., None]
    powers = torch.arange(min(TRACK_DEGREE, track.shape[-2] - 1) + 1, device=track.device)
    centred = track - track.mean(-2, keepdim=True)
    coefficients = torch.linalg.pinv(x**powers) @ centred
    misfit = (x**powers @ coefficients - centred).norm(dim=(-2, -1)) / centred.norm(dim=(-2, -1))
    if (values := checks.readable(misfit)) is not None and (values > _MOST_MISFIT).any():
        raise ValueError(
            "these pulses are out of order, or turn too much to show one direction of flight: give "
            "the beam its axis"
        )
    return _unit(powers[1:] * x ** powers[:-1] @ coefficients[..., 1:, :])
