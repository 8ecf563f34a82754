"""Designs the last stage of a plan of matrix products, in float64, and measures its error."""

from __future__ import annotations

import math

import numpy as np

from torchsar.geometry import LIGHT_SPEED
from torchsar.plan.tiles import Hulls
from torchsar.scene import Array, Pulses

MOST_TERMS = 3
_FITTED = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [1, -1], [-1, 1], [-1, -1], [0, 0]])
_TESTED = np.vstack([_FITTED[4:8], [[0.58, 0], [0, 0.58], [1, 0.58], [-0.58, 1]]])


def separable(pulses: Pulses, hulls: Hulls, tile: Array) -> dict[str, Array]:
    """The tables of `records.Separable`, for tiles of `[tiles or 1, 2]` rows and columns."""
    ranges = pulses.ranges(hulls.center[:, None] + _FITTED @ hulls.edges, hulls.item)
    ranges = (ranges - ranges[:, 8:]).swapaxes(0, 1)
    half = np.maximum((tile.T[..., None] - 1) / 2, 0.5)
    ahead, behind = ranges[[0, 2]], ranges[[1, 3]]
    metres = np.stack([(ahead - behind) / (2 * half), (ahead + behind) / (2 * half**2)], 1)
    rates = 2 / LIGHT_SPEED * np.stack([pulses.carrier, pulses.step])[:, hulls.item]
    axes = metres[:, :, None] * rates
    # Steps from the centre are whole or half pixels, so two turns a pixel change nothing.
    axes[:, 0, 0] -= 2 * np.rint(axes[:, 0, 0] / 2)
    excess = (ranges[4] - ranges[5] - ranges[6] + ranges[7]) / (4 * half[0] * half[1]) * rates
    twist = excess[0].mean(1)
    excess[0] -= twist[:, None]
    return {"axes": axes, "twist": twist, "excess": excess}


def separable_errors(pulses: Pulses, hulls: Hulls, tile: Array, epsilon: float) -> Array:
    """`[terms, tiles]`: the error with one term of the series, with two, and so on."""
    tables, half = separable(pulses, hulls, tile), (tile.T[..., None, None] - 1) / 2
    steps = _TESTED.T[:, None, :, None] * half  # [2, tiles, places, 1]
    ranges = pulses.ranges(hulls.center[:, None] + _TESTED @ hulls.edges, hulls.item)
    ranges -= pulses.ranges(hulls.center, hulls.item)[:, None]
    # The carrier's coefficients have lost whole turns, so the fit is read from the step's.
    step = 2 / LIGHT_SPEED * pulses.step[hulls.item, None]
    linear, square = tables["axes"][:, :, 1, :, None].swapaxes(0, 1)
    area, (carrier, slope) = steps[0] * steps[1], tables["excess"][:, :, None]
    fitted = ((steps * (linear + steps * square)).sum(0) + area * slope) / step
    misfit = np.abs(ranges - fitted) * pulses.top_rate[hulls.item, None]
    excess = 2 * np.pi * np.abs(area) * np.hypot(carrier, slope * pulses.count / 3)
    turns = (np.abs(steps) * (0.6 + np.abs(linear) * pulses.count / 2)).sum(0)
    errors = [
        2 * np.pi * np.hypot(misfit, epsilon * turns / 2) + excess**m / math.factorial(m)
        for m in range(1, MOST_TERMS + 1)
    ]
    worst = np.sqrt((np.stack(errors) ** 2).mean(-1)).max(-1)
    # The rms is under half the peak, unless most pixels lie on the tile's border.
    return worst * np.where(tile.min(1) < 8, 1, 0.5)


def direct(
    pulses: Pulses, hulls: Hulls, points: Array, droop: float, epsilon: float
) -> tuple[dict[str, Array], float]:
    """The tables of `records.Direct` for `[tiles, pixels, 3]` points, and their rounding."""
    item, offsets = hulls.item, points - hulls.center[:, None]
    sight = (hulls.center[:, None, None] - pulses.antennas[item]).transpose(1, 3, 0, 2)
    distance = np.maximum(np.linalg.norm(sight, axis=1, keepdims=True), 1e-15)
    looks = sight / distance  # [legs, 3, tiles, pulses]
    rate, step = 2 / LIGHT_SPEED * np.stack([pulses.carrier, pulses.step])[:, item]
    waves = looks.mean(0) * rate
    mean = waves.mean(-1)
    turns, waves = np.einsum("tpx,xt->tp", offsets, mean), waves - mean[..., None]
    tables = {
        "offsets": np.moveaxis(offsets, -1, 0),
        "turns": turns - np.rint(turns),
        "looks": np.concatenate([looks, distance], 1),
        "rates": np.concatenate([waves, [rate, step]]),
    }
    if pulses.beam is not None:
        *axis, middle, edge = pulses.beam[item].swapaxes(0, 1)
        ahead = (axis * looks[0]).sum(0)
        rest = [ahead, ahead - middle, edge, np.full_like(edge, droop)]
        tables["beam"] = np.concatenate([axis / distance[0], rest])

    radius = np.sqrt((offsets**2).sum(-1).mean(1))[:, None]
    bend = np.minimum(radius**2 / distance.min(0)[0], radius) * np.abs(rate)
    largest = (
        1 + radius * (np.linalg.norm(waves, axis=0) + np.abs(step) * pulses.count / 4) + 2 * bend
    )
    return tables, float(2 * np.pi * epsilon / 3 * np.sqrt((largest**2).mean()))
