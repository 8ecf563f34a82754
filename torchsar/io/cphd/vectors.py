"""The per-vector parameters, and the standard's signal model in the terms of `torchsar.geometry`.

For a target whose delay, less the reference point's, is `dTOA0`, the phase in cycles at `fx` is

    SGN [fx dTOA0 (1 + RdotR / c) (1 + aFDOP) + aFRR1 (fx - fxC) dRdot + aFRR2 (fx - fxC)^2 dRdot]

`RdotR` is the receiver's range rate, and `dRdot` is the mean range rate less the reference point's.
The first term is a scale on each vector's frequencies. The second depends on the target, so it is
exact only at the points that `residual` is given. The third is left out.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from torchsar.geometry import LIGHT_SPEED
from torchsar.io.frame import Frame
from torchsar.scene import Array

TROPOSPHERES = ("standard", "vendor", "remove", "model")

_SIGNALS = {0: "zeroed", 2: "noise only", 3: "possibly corrupt"}
# What a value, or a vector's length, can be. Producers mark invalid vectors with NaN or with zeros.
_REQUIRED = (
    dict.fromkeys(("TxPos", "RcvPos", "SRPPos"), (6e6, 1e10))
    | dict.fromkeys(("TxTime", "RcvTime", "SC0", "FX1", "FX2"), (-1e15, 1e15))
    | {"SCSS": (1e-15, 1e15)}
)
_OPTIONAL = dict.fromkeys(("TxVel", "RcvVel"), (-1, 1e5)) | dict.fromkeys(
    ("aFDOP", "aFRR1", "TDTropoSRP"), (-1e-3, 1e-3)
)
_VENDORS = {"capella": "remove", "iceye": "model"}
_ZENITH_DELAY, _SCALE_HEIGHT = 2.4, 7600.0  # metres, of a mean atmosphere at sea level


def column(parameters: Array, name: str, default: float = 0.0) -> Array:
    """One parameter of every vector, as native float64."""
    shape = (len(parameters), 3) if name.endswith(("Pos", "Vel")) else (len(parameters),)
    if name not in (parameters.dtype.names or ()):
        return np.full(shape, default)
    if parameters[name].shape != shape or parameters[name].dtype.kind not in "fiu":
        raise ValueError(f"its parameter {name} has the wrong format")
    return parameters[name].astype(float)


def usable(parameters: Array, signals: tuple[int, ...]) -> tuple[Array, str]:
    """Which vectors to keep, and an account of the others."""
    signal, reasons = column(parameters, "SIGNAL", 1), []
    wanted, sound = np.isin(signal, signals), np.isfinite(column(parameters, "AmpSF"))
    with np.errstate(all="ignore"):
        for name, (least, most) in (_REQUIRED | _OPTIONAL).items():
            value = column(parameters, name)
            size = length(value) if value.ndim > 1 else value
            sound &= ((size > least) & (size < most)) | (np.isnan(size) & (name in _OPTIONAL))
    sound &= column(parameters, "FX2") > column(parameters, "FX1")
    for code, count in zip(*np.unique(signal[~wanted], return_counts=True), strict=True):
        reasons.append(f"{count:,} {_SIGNALS.get(code, f'with SIGNAL {code:g}')}")
    if unsound := np.count_nonzero(wanted & ~sound):
        reasons.append(f"{unsound:,} with invalid parameters")
    return wanted & sound, ", ".join(reasons)


def length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...x,...x->...", vectors, vectors))


@dataclass(frozen=True)
class Vectors:
    """The vectors that are kept, in a local frame. Each field has a row per vector."""

    rows: Array  # in the file's channel
    times: Array  # at which each reaches the reference point
    antennas: Array  # [vectors, 2, 3]: transmitter and receiver
    velocities: Array  # likewise
    points: Array  # [vectors, 3]: the reference point
    reference: Array  # the range at which the phase is zero
    start: Array  # the frequency of sample 0, as the file counts it
    step: Array
    band: Array  # [vectors, 2]: the frequencies that hold signal
    scale: Array  # from the file's frequencies to those of the sum
    coupling: Array  # aFRR1: seconds of delay per metre per second of range rate
    gain: Array
    turns: Array  # of phase, to multiply each by
    beam: Array  # [vectors, 5], as `lighting.beam` gives, or [vectors, 0] for none

    @classmethod
    def of(cls, parameters: Array, rows: Array, frame: Frame) -> Vectors:
        def get(name: str, default: float = 0.0) -> Array:
            return np.nan_to_num(column(parameters, name, default)[rows])

        antennas = frame.to_local(np.stack([get("TxPos"), get("RcvPos")], 1)).numpy()
        velocities = np.stack([get("TxVel") @ frame.axes.T, get("RcvVel") @ frame.axes.T], 1)
        points = frame.to_local(get("SRPPos")).numpy()
        ranges, rates = sight(antennas, velocities, points)
        sent, received = get("TxTime"), get("RcvTime")
        return cls(
            rows=rows,
            times=sent + ranges[:, 0] / ranges.sum(1) * (received - sent),
            antennas=antennas,
            velocities=velocities,
            points=points,
            reference=ranges.mean(1),
            start=get("SC0"),
            step=get("SCSS"),
            band=np.stack([get("FX1"), get("FX2")], 1),
            scale=(1 + get("aFDOP")) * (1 + rates[:, 1] / LIGHT_SPEED),
            coupling=get("aFRR1"),
            gain=get("AmpSF", 1),
            turns=np.zeros(len(rows)),
            beam=np.zeros((len(rows), 0)),
        )

    def select(self, kept: Array) -> Vectors:
        return Vectors(*(getattr(self, field.name)[kept] for field in fields(self)))

    def transformed(self, samples: int, padded: int) -> Vectors:
        """Vectors of the TOA domain, once an FFT about their middle sample has made them spectra.

        A response that peaks at one becomes samples of magnitude one.
        """
        middle, carrier = self.start + samples // 2 * self.step, self.band.mean(1)
        step = 1 / (padded * self.step)
        return replace(
            self,
            start=carrier - padded // 2 * step,
            step=step,
            reference=self.reference + LIGHT_SPEED / 2 * middle / self.scale,
            gain=self.gain * np.ptp(self.band, axis=1) * self.step,
            turns=self.turns + carrier * middle % 1,
        )

    def delayed(self, seconds: Array) -> Vectors:
        """The vectors, if every echo in them comes this much later than its range says."""
        return replace(self, reference=self.reference - LIGHT_SPEED / 2 * seconds / self.scale)

    def residual(self, points: Array) -> Vectors:
        """The vectors with the terms that depend on the target made exact at a point for each."""
        there, rates = sight(self.antennas, self.velocities, points)
        here, own = sight(self.antennas, self.velocities, self.points)
        motion = (there - here).sum(1) * (rates - own)[:, 1] / LIGHT_SPEED**2
        chirp = self.coupling * (rates - own).mean(1)
        moved = self.delayed(motion + chirp)
        return replace(moved, turns=self.turns - self.band.mean(1) * chirp)


def sight(antennas: Array, velocities: Array, points: Array) -> tuple[Array, Array]:
    """`[vectors, 2]` ranges and range rates, to a point for each vector."""
    offsets = antennas - points[..., None, :]
    ranges = length(offsets)
    return ranges, np.einsum("vlx,vlx->vl", offsets, velocities) / ranges


def troposphere(
    choice: str, collector: str, declared: Array, vectors: Vectors, frame: Frame
) -> tuple[str, Array]:
    """The choice in force, and the two-way delay that it takes to be still in the samples."""
    if choice == "vendor":
        choice = next((c for name, c in _VENDORS.items() if name in collector.lower()), "standard")
    if choice != "model":
        return choice, np.nan_to_num(declared) * (choice == "remove")
    offsets = vectors.antennas - vectors.points[:, None]
    rise = np.maximum(offsets[..., 2], 1.0)
    ground = frame.to_geodetic((0, 0, 0))[2].item()
    zenith = _ZENITH_DELAY * np.exp(-ground / _SCALE_HEIGHT) * -np.expm1(-rise / _SCALE_HEIGHT)
    return choice, (zenith * length(offsets) / rise).sum(1) / LIGHT_SPEED
