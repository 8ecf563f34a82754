"""The SICD header of a backprojected image: a plane, its pulses, and its spatial spectrum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import polynomial

from torchsar import sampling
from torchsar.beam import weight
from torchsar.geometry import LIGHT_SPEED
from torchsar.io import looks, tracks
from torchsar.io.acquisition import Acquisition
from torchsar.scene import Array, Pulses
from torchsar.windows import Window

if TYPE_CHECKING:
    from torchsar.io.image import Formation

_OVERSAMPLING = (1.1, 2.2)  # what the standard recommends
_UNIFORM_WIDTH = 0.8859  # of the response at half power, times its bandwidth
_PROBES = 65  # pulses or frequencies that stand for them all


@dataclass(frozen=True)
class Plane:
    """A grid in SICD's orientation."""

    shape: tuple[int, ...]
    center: Array  # [3]: the scene centre point
    center_pixel: Array  # [2]
    axes: Array  # [2, 3]
    spacing: Array  # [2]

    def places(self, fractions: Array) -> Array:
        """`[n, 2]` metres from the centre, at fractions of the way down and across."""
        return (fractions * (np.array(self.shape) - 1) - self.center_pixel) * self.spacing


class Header:
    def __init__(self, plane: Plane, formation: Formation, acquisition: Acquisition) -> None:
        self.plane, self.formation, self.acquisition = plane, formation, acquisition
        self.pulses = looks.pulses_of(formation.geometry)
        if np.ptp(acquisition.times) <= 0:
            raise ValueError("SICD needs pulses at two or more times")
        self.lead = float(np.ceil(max(-acquisition.times.min(), 0)))  # no time may be negative
        self.times = acquisition.times + self.lead
        self.seen = self.pulses.select(acquisition.seeing(self.pulses, plane.center[None]))
        self.weighted = self.seen if self.pulses.beam is None else self.pulses
        self.bandwidth = 1 / sampling.resolution(self.seen, plane.center, plane.axes)
        self.corners = plane.places(np.array([[0, 0], [0, 1], [1, 1], [1, 0]]))

        # Each point has its own centre of aperture, and so its own centre of spectrum.
        places = plane.places(np.indices((4, 4)).reshape(2, -1).T / 3)
        views = np.array([self._view(plane.center + place @ plane.axes) for place in places])
        self.carrier = self._view(plane.center)[:2]
        self.offsets = [_fit(places, views[:, k] - self.carrier[k]) for k in range(2)]
        self.center_times = _fit(places, views[:, 2])

    def slips(self) -> Iterator[str]:
        ratio, (least, most) = 1 / (self.bandwidth * self.plane.spacing), _OVERSAMPLING
        if ratio.min() < least or ratio.max() > most:
            yield (
                "its pixels sample the resolution {:.2f} and {:.2f} times, where SICD asks for "
                "{} to {}: the default spacing does".format(*ratio, least, most)
            )

    def tree(self) -> Any:
        from lxml import etree
        from sarkit import sicd

        plane, frame, labels = self.plane, self.acquisition.frame, self.acquisition.labels
        identity = self.acquisition.identity(self.pulses)
        bistatic = identity["CollectType"] == "BISTATIC"
        namespace = "urn:SICD:1.4.0" if bistatic else "urn:SICD:1.3.0"
        size = {"NumRows": plane.shape[0], "NumCols": plane.shape[1]}
        half = self.pulses.count / 2 * np.abs(self.pulses.step)
        low, high = (self.pulses.carrier - half).min(), (self.pulses.carrier + half).max()
        polarization = labels.polarization or "UNKNOWN"
        corners = plane.center + self.corners @ plane.axes
        normal = np.cross(*plane.axes)
        if not (level := normal[2] > 1 - 1e-9):
            corners = looks.slide(self.seen, corners, looks.UP, plane.center[2])
        slant = not level and normal @ np.cross(*looks.slant_axes(self.seen, plane.center)) > 0.9999

        tree = etree.ElementTree(etree.Element(f"{{{namespace}}}SICD", nsmap={None: namespace}))
        root = sicd.ElementWrapper(tree.getroot())
        root["CollectionInfo"] = identity
        root["ImageCreation"] = {
            "Application": f"torchsar {version('torchsar-imaging')}",
            "DateTime": datetime.now(UTC),
        }
        root["ImageData"] = size | {
            "PixelType": "RE32F_IM32F",
            "FirstRow": 0,
            "FirstCol": 0,
            "FullImage": size,
            "SCPPixel": plane.center_pixel,
        }
        root["GeoData"] = {
            "EarthModel": "WGS_84",
            "SCP": {
                "ECF": frame.to_ecef(plane.center).numpy(),
                "LLH": frame.to_geodetic(plane.center).numpy(),
            },
            "ImageCorners": frame.to_geodetic(corners).numpy()[:, :2],
        }
        root["Grid"] = {
            "ImagePlane": "GROUND" if level else "SLANT" if slant else "OTHER",
            "Type": "PLANE",
            "TimeCOAPoly": self.center_times,
            "Row": self._direction(0),
            "Col": self._direction(1),
        }
        root["Timeline"] = {
            "CollectStart": labels.start - timedelta(seconds=self.lead),
            "CollectDuration": self.times.max(),
        }
        root["Position"] = self._position(bistatic)
        channel = {"@index": 1, "TxRcvPolarization": polarization}
        root["RadarCollection"] = {
            "TxFrequency": {"Min": low, "Max": high},
            "TxPolarization": polarization.split(":")[0],
            "RcvChannels": {
                "@size": 1,
                "ChanParameters": [channel | ({"RcvAPCIndex": 1} if bistatic else {})],
            },
        }
        root["ImageFormation"] = {
            "RcvChanProc": {"NumChanProc": 1, "ChanIndex": [1]},
            "TxRcvPolarizationProc": polarization,
            "TStartProc": self.times.min(),
            "TEndProc": self.times.max(),
            "TxFrequencyProc": {"MinProc": low, "MaxProc": high},
            "ImageFormAlgo": "OTHER",
            "STBeamComp": "NO",
            "ImageBeamComp": "NO",
            "AzAutofocus": "NO" if self.formation.phase_error is None else "GLOBAL",
            "RgAutofocus": "NO",
            "Processing": [
                {
                    "Type": f"torchsar {self.formation.algorithm}",
                    "Applied": True,
                    "Parameter": [("note", note) for note in self.acquisition.notes],
                }
            ],
        }
        root["SCPCOA"] = sicd.compute_scp_coa(tree)
        return tree

    def _view(self, point: Array) -> Array:
        """A point's centre of spectrum along each axis, and its time at the centre of aperture."""
        seen = self.acquisition.seeing(self.pulses, point[None])
        some = self.pulses.select(_probes(seen))
        edges = some.carrier + np.array([[-0.5], [0.5]]) * some.count * some.step
        support = (self.plane.axes @ some.looks(point[None])[0])[:, None] * edges * 2 / LIGHT_SPEED
        middle = (support.min((1, 2)) + support.max((1, 2))) / 2
        return np.append(middle, (self.times[seen].min() + self.times[seen].max()) / 2)

    def _direction(self, axis: int) -> dict[str, Any]:
        spacing, window = self.plane.spacing[axis], Window.parse(self.formation.window)
        bandwidth = min(self.bandwidth[axis], 1 / spacing)  # all that the pixels can hold
        offsets = polynomial.polyval2d(self.corners[:, 0], self.corners[:, 1], self.offsets[axis])
        low, high = offsets.min() - bandwidth / 2, offsets.max() + bandwidth / 2
        if max(-low, high) > 0.5 / spacing:
            low, high = -0.5 / spacing, 0.5 / spacing
        width = _response_width(self.weighted, window, self.plane.center, self.plane.axes[axis])
        weighting: dict[str, Any] = {}
        if window.name is not None:
            weighting["WgtType"] = {"WindowName": window.name.upper(), "Parameter": _shape(window)}
        elif window.given is None and abs(width * bandwidth / _UNIFORM_WIDTH - 1) < 0.03:
            weighting["WgtType"], width = {"WindowName": "UNIFORM"}, _UNIFORM_WIDTH / bandwidth
        return weighting | {
            "UVectECF": self.plane.axes[axis] @ self.acquisition.frame.axes,
            "SS": spacing,
            "ImpRespWid": width,
            "Sgn": -1,
            "ImpRespBW": bandwidth,
            "KCtr": self.carrier[axis],
            "DeltaK1": low,
            "DeltaK2": high,
            "DeltaKCOAPoly": self.offsets[axis],
        }

    def _position(self, bistatic: bool) -> dict[str, Any]:
        frame, center, ends = self.acquisition.frame, self.plane.center, self.pulses.antennas[0]

        def track(times: Array, positions: Array) -> Array:
            return tracks.coefficients(times, frame.to_ecef(positions).numpy())

        if not bistatic:
            return {"ARPPoly": track(self.times, ends.mean(0))}
        ranges = np.linalg.norm(ends - center, axis=-1)
        bisector = looks.unit(looks.unit(ends - center).sum(0))
        return {
            "ARPPoly": track(self.times, center + bisector * ranges.mean(0)[:, None]),
            "GRPPoly": frame.to_ecef(center[None]).numpy(),
            "TxAPCPoly": track(self.times - ranges[0] / LIGHT_SPEED, ends[0]),
            "RcvAPC": [track(self.times + ranges[-1] / LIGHT_SPEED, ends[-1])],
        }


def _probes(indices: Array) -> Array:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _PROBES)).round().astype(int)]


def _fit(places: Array, values: Array) -> Array:
    """The coefficients of a quadratic in each coordinate, or of a constant."""
    if not np.ptp(values):
        return values[:1, None]
    scale = np.abs(places).max(0)
    basis = polynomial.polyvander2d(places[:, 0] / scale[0], places[:, 1] / scale[1], [2, 2])
    powers = scale[:, None] ** np.arange(3)
    return np.linalg.lstsq(basis, values)[0].reshape(3, 3) / np.outer(*powers)


def _response_width(pulses: Pulses, window: Window, point: Array, axis: Array) -> float:
    """Between a point's half-power edges along an axis, which may cut both range and azimuth."""
    weights = window.weights(pulses)
    rates = 2 / LIGHT_SPEED * axis @ pulses.looks(point[None])[0]
    gain = np.ones(len(pulses)) if weights.pulses is None else weights.pulses[0]
    if pulses.beam is not None:
        gain = gain * weight(
            pulses.off_beam(point[None, None])[0, 0], pulses.beam[0, 4], weights.droop
        )
    across = np.arange(pulses.count) * np.average(pulses.step[0] * rates, weights=np.abs(gain))
    lit = np.abs(gain) > 1e-6 * np.abs(gain).max()
    factors = [((rates * pulses.carrier[0])[lit], gain[lit]), (across, weights.frequencies)]
    offsets = np.linspace(0, 2, _PROBES) / sum(np.ptp(turns) for turns, _ in factors)
    response = np.ones(_PROBES)
    for turns, values in factors:
        density, edges = np.histogram(turns, 4 * _PROBES, weights=values)
        response *= np.abs(np.exp(2j * np.pi * offsets[:, None] * edges[1:]) @ density)
    falling = np.minimum.accumulate(response / response[0])
    return 2 * float(np.interp(-(0.5**0.5), -falling, offsets))


def _shape(window: Window) -> list[tuple[str, str]]:
    """The parameters of a named window, as SICD spells them."""
    defaults = {"taylor": {"SLL": 35.0, "NBAR": 4.0}, "kaiser": {"BETA": 4.0}}
    values = defaults.get(str(window.name), {})
    values |= dict(zip(values, window.parameters, strict=False))
    return [(name, f"{-value if name == 'SLL' else value:g}") for name, value in values.items()]
