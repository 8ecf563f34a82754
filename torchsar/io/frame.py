"""A local Cartesian frame, tied to WGS 84."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchsar import checks
from torchsar.checks import Values
from torchsar.scene import Array

_SURFACE = (6.2e6, 6.6e6)  # metres from the Earth's centre, with room for any scene


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """x east, y north and z up from the ellipsoid, in metres, about an origin in the scene.

    Each conversion takes `[..., 3]` points and returns a float64 tensor. Geodetic points are
    latitude and longitude in degrees, and height above the ellipsoid.
    """

    origin: Array  # [3], Earth-centred and Earth-fixed
    axes: Array  # [3, 3]: east, north and up

    @classmethod
    def at(cls, latitude: float, longitude: float, height: float = 0.0) -> Frame:
        from sarkit import wgs84

        place = _geodetic((latitude, longitude, height))
        axes = [direction(place) for direction in (wgs84.east, wgs84.north, wgs84.up)]
        return cls(wgs84.geodetic_to_cartesian(place), np.stack(axes))

    @classmethod
    def about(cls, ecef: Values) -> Frame:
        from sarkit import wgs84

        origin = _points(ecef, "ecef")
        if not _SURFACE[0] < np.linalg.norm(origin) < _SURFACE[1]:
            raise ValueError(f"the scene's centre, {origin.tolist()}, is not on the Earth")
        return cls(origin, cls.at(*wgs84.cartesian_to_geodetic(origin)).axes)

    def to_local(self, ecef: Values) -> Tensor:
        return torch.from_numpy((_points(ecef, "ecef") - self.origin) @ self.axes.T)

    def to_ecef(self, local: Values) -> Tensor:
        return torch.from_numpy(self.origin + _points(local, "local") @ self.axes)

    def to_geodetic(self, local: Values) -> Tensor:
        from sarkit import wgs84

        return torch.from_numpy(wgs84.cartesian_to_geodetic(self.to_ecef(local).numpy()))

    def from_geodetic(self, geodetic: Values) -> Tensor:
        from sarkit import wgs84

        return self.to_local(wgs84.geodetic_to_cartesian(_geodetic(geodetic)))

    def compass(self, local: Values) -> Array:
        """`[2, 3]` level axes that point east and north at a point, which x and y do not quite."""
        east, north, _ = self.axes @ Frame.about(self.to_ecef(local)).axes[1]
        return np.array([[north, -east, 0], [east, north, 0]]) / np.hypot(east, north)

    def __repr__(self) -> str:
        return "Frame(latitude {:.6f}, longitude {:.6f}, height {:.1f} m)".format(
            *self.to_geodetic((0, 0, 0)).tolist()
        )


def _points(values: Values, name: str) -> Array:
    return checks.ends_with(checks.real(values, name), name, 3).numpy(force=True)


def _geodetic(values: Values) -> Array:
    place = _points(values, "latitude, longitude and height")
    if (np.abs(place[..., 0]) > 90).any():
        raise ValueError("latitude must lie between -90 and 90 degrees, and comes before longitude")
    return place
