"""Weights over pulses and frequencies, which trade resolution for lower sidelobes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from torchsar import aperture, checks
from torchsar.scene import Array, Pulses

WindowSpec = str | Sequence[Any] | None


# Each takes positions from -1 to 1, and the usual step between them. On evenly spaced samples they
# give the symmetric windows of scipy.signal.windows.
def _hamming(x: Array, step: Array) -> Array:
    return 0.54 + 0.46 * np.cos(np.pi * x)


def _kaiser(x: Array, step: Array, beta: float = 4.0) -> Array:
    return np.i0(beta * np.sqrt(np.maximum(1 - x * x, 0))) / np.i0(beta)


def _taylor(x: Array, step: Array, sidelobe_db: float = 35.0, nbar: float = 4) -> Array:
    a = np.arccosh(10 ** (sidelobe_db / 20)) / np.pi
    m = np.arange(1, int(nbar))
    zeros = nbar**2 * (a**2 + (m - 0.5) ** 2) / (a**2 + (nbar - 0.5) ** 2)  # squared
    moved = np.prod(1 - m[:, None] ** 2 / zeros, 1)
    unmoved = np.prod(1 - m[:, None] ** 2 / m**2 + np.eye(len(m)), 1)
    harmonics = (-1.0) ** (m + 1) * moved / unmoved
    angles = np.pi * (x / (1 + step / 2))[..., None] * m
    return (1 + np.cos(angles) @ harmonics) / (1 + harmonics.sum())


_SHAPES: dict[str, Callable[..., Array]] = {
    "taylor": _taylor,
    "hamming": _hamming,
    "kaiser": _kaiser,
}


@dataclass(frozen=True)
class Weights:
    pulses: Array | None  # [items, pulses]
    frequencies: Array
    droop: float = 0.0  # of a moving beam's weight, from its middle to its edge


@dataclass(frozen=True, eq=False)
class Window:
    """A checked `window` argument: a name with its parameters, given weights, or neither."""

    name: str | None = None
    parameters: tuple[float, ...] = ()
    given: tuple[Array, Array] | None = None

    @classmethod
    def parse(cls, window: WindowSpec) -> Window:
        if window is None:
            return cls()
        parts = (window,) if isinstance(window, str) else window
        if isinstance(parts, tuple | list) and parts and isinstance(parts[0], str):
            name, parameters = parts[0].lower(), tuple(parts[1:])
            if name not in _SHAPES:
                raise ValueError(f"unknown window {parts[0]!r}: choose from {', '.join(_SHAPES)}")
            names = list(inspect.signature(_SHAPES[name]).parameters)[2:]
            valid = all(isinstance(p, Real) and 0 < float(p) <= 300 for p in parameters)
            if len(parameters) > len(names) or not valid:
                raise ValueError(f"window {name!r} takes these positive parameters: {names}")
            return cls(name, parameters)
        if not isinstance(parts, tuple | list) or len(parts) != 2:
            raise TypeError("window must be None, a name, or (pulse weights, frequency weights)")
        pulses, frequencies = (checks.real(part, "window") for part in parts)
        if pulses.ndim != 1 or frequencies.ndim != 1:
            raise ValueError("window must be a pair of vectors: (pulse weights, frequency weights)")
        if pulses.requires_grad or frequencies.requires_grad:
            raise ValueError("window is constant: to learn weights, multiply the samples by them")
        return cls(given=(pulses.numpy(force=True), frequencies.numpy(force=True)))

    @property
    def spec(self) -> WindowSpec:
        """What `parse` would make this from."""
        return (self.name, *self.parameters) if self.name else self.given

    def check(self, pulses: int, frequencies: int) -> None:
        if self.given and tuple(map(len, self.given)) != (pulses, frequencies):
            raise ValueError(
                f"window must have {pulses} pulse weights and {frequencies} frequency weights, "
                f"in that order, not {len(self.given[0])} and {len(self.given[1])}"
            )

    def weights(self, pulses: Pulses) -> Weights:
        if self.given:
            return Weights(np.tile(self.given[0], (len(pulses.carrier), 1)), self.given[1])
        if self.name is None:
            return Weights(None, np.ones(pulses.count))
        frequencies = self._sample(np.arange(pulses.count, dtype=float))
        if pulses.beam is not None:
            # Each pixel has its own aperture, so the window's azimuth half moves with the beam.
            edge = _SHAPES[self.name](np.ones(1), np.zeros(1), *self.parameters)
            return Weights(None, frequencies, 1 - float(edge[0]))
        gain = np.empty_like(pulses.carrier)
        along = self._sample(aperture.arc(pulses.antennas, pulses.order))
        np.put_along_axis(gain, pulses.order, along, 1)
        return Weights(gain, frequencies)

    def select(self, pulses: Pulses, run: slice) -> WindowSpec:
        """The window of a run of one geometry's pulses, as its share of the whole aperture's."""
        self.check(len(pulses), pulses.count)
        weights = self.weights(pulses)
        return (
            self.spec if weights.pulses is None else (weights.pulses[0, run], weights.frequencies)
        )

    def _sample(self, distance: Array) -> Array:
        length = distance[..., -1:]
        x = (2 * distance - length) / np.where(length > 0, length, 1)
        step = np.median(np.diff(x), -1, keepdims=True) if x.shape[-1] > 1 else np.zeros(1)
        return _SHAPES[str(self.name)](x, step, *self.parameters)

    def __str__(self) -> str:
        return "given weights" if self.given else " ".join(map(str, (self.name, *self.parameters)))
