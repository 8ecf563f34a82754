"""Stripmap collections for the tests: simulated ones, and the measured RADARSAT-1 block."""

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.signal
import torch

import torchsar
from torchsar import raw, simulate

C = 299_792_458.0


@dataclass(frozen=True)
class Flight:
    """A straight track along x at y = 0, which looks towards +y in the plane z = 0."""

    carrier: float
    bandwidth: float
    frequencies: int
    pulses: int
    spacing: float
    range: float
    beamwidth: float
    squint: float = 0.0

    def track(self):
        return torch.arange(self.pulses).double()[:, None] * torch.tensor([1, 0, 0]) * self.spacing

    def geometry(self, track=None, **options):
        step = self.bandwidth / self.frequencies
        band = self.carrier - self.frequencies // 2 * step, step, self.frequencies
        options.setdefault("reference_range", self.range)
        return torchsar.Geometry(self.track() if track is None else track, *band, **options)

    def former(self, kind, geometry=None, **options):
        beam = {"squint": self.squint, "beamwidth": self.beamwidth, "toward": (0, 1e3, 0)}
        return kind(geometry or self.geometry(), **beam | options)


def lit_echoes(geometry, points, antenna, amplitudes=1.0):
    """The signal model through a beam, in complex128."""
    gains = antenna.gain(geometry.positions, points) * torch.as_tensor(amplitudes)
    return sum(
        gain[:, None] * simulate.point_targets(geometry, point, dtype=torch.complex128)
        for gain, point in zip(gains.T, torch.as_tensor(points), strict=True)
    )


def direct_sum(geometry, samples, points, weights=None):
    """The float64 sum at `[count, 3]` points, with optional `[pulses, count]` weights."""
    offsets = np.linalg.norm(geometry.positions.numpy()[:, None] - np.asarray(points), axis=-1)
    angle = 4 * np.pi / C * (offsets - geometry.reference_range.numpy()[:, None])
    step, total = np.exp(1j * geometry.frequency_step.item() * angle), 0
    for column in np.asarray(samples, np.complex128).T[::-1]:
        total = total * step + column[:, None]
    total = total * np.exp(1j * geometry.start_frequency.item() * angle)
    return torch.from_numpy((total if weights is None else total * np.asarray(weights)).sum(0))


def decibels(image, truth):
    return 20 * ((image - truth).norm() / truth.norm()).log10().item()


def response(chip, skew=0.0, factor=32):
    """The peak's place, and the 3 dB width and peak sidelobe along each axis, in pixels and dB.

    The cut through rows moves `skew` columns per row.
    """
    chip = np.asarray(chip, np.complex128)
    spectrum, frequencies = np.fft.fft2(chip), []
    for axis, size in enumerate(chip.shape):
        lagged = np.vdot(chip, np.roll(chip, -1, axis))
        center = np.angle(lagged) / (2 * np.pi)
        frequencies.append((np.fft.fftfreq(size) - center + 0.5) % 1 - 0.5 + center)

    def power(rows, columns):
        down, across = (
            np.exp(2j * np.pi * np.outer(x, f))
            for x, f in zip(np.broadcast_arrays(rows, columns), frequencies, strict=True)
        )
        return np.abs(((down @ spectrum) * across).sum(1)) ** 2

    peak = np.array(np.unravel_index(np.abs(chip).argmax(), chip.shape), float)
    for span in (1, 0.1):
        near = peak[:, None] + span * np.mgrid[-1:1:21j, -1:1:21j].reshape(2, -1)
        peak = near[:, power(*near).argmax()]
    widths, sidelobes, steps = [], [], np.arange(-8 * factor, 8 * factor + 1) / factor
    for cut in (power(peak[0] + steps, peak[1] + skew * steps), power(peak[0], peak[1] + steps)):
        tops = scipy.signal.find_peaks(cut)[0]
        main = tops[cut[tops].argmax()]
        base = np.array([cut[main]]), np.array([0]), np.array([len(cut) - 1])
        widths.append(scipy.signal.peak_widths(cut, [main], 0.5, base)[0][0] / factor)
        sidelobes.append(10 * np.log10(cut[tops[tops != main]].max(initial=1e-30) / cut[main]))
    return peak, np.array(widths), np.array(sidelobes)


@dataclass(frozen=True)
class Radarsat:
    """Ships in English Bay (Canadian Space Agency). The track runs along x and looks to +y."""

    samples: torch.Tensor
    geometry: torchsar.Geometry
    pulse_rate: float
    near_range: float
    speed = 7062.0
    wavelength = C / 5.3e9
    doppler_centroid = -6900.0
    squint = math.asin(-0.027633)
    dwell = 705  # pulses that see a point
    ships = ((652.0, 4261.2), (1715.2, 2646.2), (2254.2, 2831.6))  # past near_range, along track
    # Along track and in range. The third ship is no point: a direct sum in NumPy makes it 6 m deep.
    widths = ((7.5, 4.5), (7.5, 4.5), (7.5, 6.0))

    @property
    def spacing(self):
        return self.speed / self.pulse_rate

    @property
    def beamwidth(self):
        return self.dwell * self.spacing / (self.near_range + 1500)

    @property
    def axes(self):
        """Along track, and along the beam's centre."""
        return np.array([[1, 0, 0], [math.sin(self.squint), math.cos(self.squint), 0]])

    def position(self, ship):
        return np.array([ship[1], self.near_range + ship[0]]) @ self.axes

    def pulses(self, ship):
        """Those that see it."""
        first = round(ship[1] / self.spacing) - self.dwell // 2
        return slice(max(first, 0), first + self.dwell)


@cache
def radarsat():
    """The block, range compressed. It skips the calling test if the files are not at hand."""
    if "TORCHSAR_DATA" not in os.environ:
        pytest.skip("set TORCHSAR_DATA to a folder that holds radarsat1/, the measured files")
    stored = {}
    for name in ("CDdata1", "CD_run_params", "AGC_attenuation_values"):
        path = Path(os.environ["TORCHSAR_DATA"]) / "radarsat1" / f"{name}.mat"
        stored |= scipy.io.loadmat(path, squeeze_me=True)
    pulses, rate, pulse_rate = len(stored["data"]), float(stored["Fr"]), float(stored["PRF"])
    attenuation = stored["nom_attenuation"][int(stored["first_rg_line"]) - 1 :][:pulses]
    echoes = (stored["data"] * 10 ** (attenuation[:, None] / 20)).astype(np.complex64)
    near = float(stored["R0"]) + (int(stored["first_rg_cell"]) - 1) * stored["c"] / (2 * rate)
    chirp = raw.Chirp(float(stored["f0"]), -float(stored["Kr"]), (int(stored["Nrepl"]) - 1) / rate)
    track = np.outer(np.arange(pulses) * Radarsat.speed / pulse_rate, [1, 0, 0])
    found = raw.from_chirp(
        torch.from_numpy(echoes), track, chirp, sample_rate=rate, near_range=near
    )
    return Radarsat(*found, pulse_rate, near)
