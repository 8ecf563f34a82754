"""Writes a collection as CPHD 1.1.0."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from numpy.polynomial import polynomial

from torchsar import backends, checks, sampling
from torchsar.geometry import LIGHT_SPEED
from torchsar.io import files, looks, tracks
from torchsar.io.acquisition import Acquisition
from torchsar.io.collection import Collection
from torchsar.io.cphd import vectors
from torchsar.io.files import Source
from torchsar.scene import Array, Pulses

_NAMESPACE = "http://api.nsgreg.nga.mil/schema/cphd/1.1.0"
_OVERSAMPLING = 1.25  # of the declared swath and pixels. The standard asks for 1.2.
_CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])  # clockwise


def write_cphd(path: Source, collection: Collection) -> None:
    """Write a collection in the FX domain, as complex floats. `read_cphd` gives back its image.

    A simulated collection needs a place on the Earth first: see `Collection.located`.
    """
    from lxml import etree
    from sarkit import cphd

    checks.instance(collection, "collection", Collection)
    checks.signal(collection.samples, "samples")
    if collection.acquisition is None:
        raise ValueError(
            "the collection has no place: give collection.located(latitude, longitude)"
        )
    if collection.ungated is not None:
        raise ValueError("the collection is gated to one grid: read it again with no grid")
    pulses, order = looks.pulses_of(collection.geometry), np.argsort(collection.acquisition.times)
    if collection.samples.shape != (len(pulses), pulses.count):
        raise ValueError(
            f"samples of shape {list(collection.samples.shape)} do not fit the geometry"
        )
    pulses, acquisition = pulses.select(order), collection.acquisition.select(order)
    if min(len(pulses), pulses.count) < 2 or not (np.diff(acquisition.times) > 0).all():
        raise ValueError(
            "CPHD needs two frequencies or more, and pulses at two or more distinct times"
        )

    # No pulse may be sent before the collection starts.
    farthest = vectors.length(pulses.antennas[0, 0] - acquisition.reference_points).max()
    lead = float(np.ceil(max(farthest / LIGHT_SPEED - acquisition.times[0], 0)))
    labels = replace(acquisition.labels, start=acquisition.labels.start - timedelta(seconds=lead))
    parameters, reference = _parameters(pulses, acquisition, lead)
    tree = etree.ElementTree(etree.Element(f"{{{_NAMESPACE}}}CPHD", nsmap={None: _NAMESPACE}))
    root = cphd.ElementWrapper(tree.getroot())
    root.from_dict(_header(parameters, pulses, replace(acquisition, labels=labels)))
    root.from_dict(_scene(replace(pulses, reference=reference[None]), acquisition, lead))
    records = np.zeros(len(pulses), cphd.get_pvp_dtype(tree))
    for name, values in parameters.items():
        records[name] = values
    with np.errstate(invalid="ignore"):  # for a platform that stands still
        root["ReferenceGeometry"] = cphd.compute_reference_geometry(tree, records)

    inputs = [acquisition.path] if acquisition.path else []
    with files.replacing(path, inputs) as temporary, temporary.open("wb") as stream:
        writer = cphd.Writer(stream, cphd.Metadata(xmltree=tree))
        writer.write_pvp("1", records)
        writer.write_signal("1", _signal(collection, order, pulses, reference))


def _parameters(
    pulses: Pulses, acquisition: Acquisition, lead: float
) -> tuple[dict[str, Array], Array]:
    """Each vector's parameters, and its range to the reference point."""
    frame, times, points = acquisition.frame, acquisition.times + lead, acquisition.reference_points
    ends = pulses.antennas[0, [0, -1]]
    speeds = np.stack([tracks.velocities(times, end) for end in ends], 1)
    ranges, rates = vectors.sight(ends.swapaxes(0, 1), speeds, points)
    # The standard has the receiver move while an echo arrives, and the sum does not.
    scale = 1 + rates[:, 1] / LIGHT_SPEED
    edges = pulses.carrier + (np.array([[0], [pulses.count - 1]]) - pulses.count // 2) * pulses.step
    (low, high), step = np.sort(edges, 0) / scale, np.abs(pulses.step[0]) / scale
    swath, zero = np.full(len(times), 0.5 / _OVERSAMPLING / step.max()), np.zeros(len(times))
    parameters = {}
    for end, (name, way) in enumerate((("Tx", -1), ("Rcv", 1))):
        parameters[f"{name}Time"] = times + way * ranges[:, end] / LIGHT_SPEED
        parameters[f"{name}Pos"] = frame.to_ecef(ends[end]).numpy()
        parameters[f"{name}Vel"] = speeds[:, end] @ frame.axes
    parameters["SRPPos"] = frame.to_ecef(points).numpy()
    parameters |= {"aFDOP": zero, "aFRR1": zero, "aFRR2": zero, "FX1": low, "FX2": high}
    parameters |= {"TOA1": -swath, "TOA2": swath, "TDTropoSRP": zero, "SC0": low, "SCSS": step}
    return parameters, ranges.mean(1)


def _signal(collection: Collection, order: Array, pulses: Pulses, reference: Array) -> Array:
    """Big-endian samples, in rising time and frequency, with zero phase at the reference point."""
    samples = collection.samples.detach().cpu()[order].to(torch.complex64).resolve_conj()
    if not torch.view_as_real(samples).isfinite().all():
        raise ValueError("samples must be finite, but have NaN or infinity")
    shift = 2 / LIGHT_SPEED * (reference - pulses.reference[0])
    ramp = (torch.from_numpy(shift * rate[0]) for rate in (pulses.carrier, pulses.step))
    turned = torch.empty_like(samples, memory_format=torch.contiguous_format)
    backends.choose("auto", samples.device).rotate(samples.contiguous(), turned, *ramp)
    signal, falling = turned.numpy(), pulses.step[0] < 0
    signal[falling] = signal[falling, ::-1]
    return signal.byteswap(inplace=True).view(">c8")


def _header(
    parameters: dict[str, Array], pulses: Pulses, acquisition: Acquisition
) -> dict[str, Any]:
    labels, layout, words = acquisition.labels, {}, 0
    for name, values in parameters.items():
        size = values[0].size
        layout[name] = {"Offset": words, "Size": size, "dtype": np.dtype((float, values.shape[1:]))}
        words += size
    low, high = parameters["FX1"].min(), parameters["FX2"].max()
    sent, swath = parameters["TxTime"], parameters["TOA2"][0]
    same_band = not (np.ptp(parameters["FX1"]) or np.ptp(parameters["FX2"]))
    same_point = not np.ptp(parameters["SRPPos"], axis=0).any()
    ends = (labels.polarization or "UNSPECIFIED:UNSPECIFIED").split(":")
    return {
        "CollectionID": acquisition.identity(pulses)
        | {
            # These two also go in the file's plain header, whose syntax they must not break.
            "Classification": _one_line(labels.classification),
            "ReleaseInfo": _one_line(labels.release),
        },
        "Global": {
            "DomainType": "FX",
            "SGN": -1,
            "Timeline": {"CollectionStart": labels.start, "TxTime1": sent[0], "TxTime2": sent[-1]},
            "FxBand": {"FxMin": low, "FxMax": high},
            "TOASwath": {"TOAMin": -swath, "TOAMax": swath},
        },
        "Data": {
            "SignalArrayFormat": "CF8",
            "NumBytesPVP": 8 * words,
            "NumCPHDChannels": 1,
            "Channel": [
                {
                    "Identifier": "1",
                    "NumVectors": len(pulses),
                    "NumSamples": pulses.count,
                    "SignalArrayByteOffset": 0,
                    "PVPArrayByteOffset": 0,
                }
            ],
            "NumSupportArrays": 0,
        },
        "Channel": {
            "RefChId": "1",
            "FXFixedCPHD": same_band,
            "TOAFixedCPHD": True,
            "SRPFixedCPHD": same_point,
            "Parameters": [
                {
                    "Identifier": "1",
                    "RefVectorIndex": len(pulses) // 2,
                    "FXFixed": same_band,
                    "TOAFixed": True,
                    "SRPFixed": same_point,
                    "Polarization": {"TxPol": ends[0], "RcvPol": ends[-1]},
                    "FxC": (low + high) / 2,
                    "FxBW": high - low,
                    "TOASaved": 2 * swath,
                    "DwellTimes": {"CODId": "1", "DwellId": "1"},
                }
            ],
        },
        "PVP": layout,
    }


def _scene(pulses: Pulses, acquisition: Acquisition, lead: float) -> dict[str, Any]:
    """The image area, with pixels to suit it, and the time that the beam spends on each point."""
    frame, origin = acquisition.frame, np.zeros(3)
    middle = acquisition.reference_points[len(pulses) // 2]
    axes = acquisition.ground_axes(pulses, middle)
    if acquisition.footprint is None:
        margins = np.array([_OVERSAMPLING if pulses.beam is None else 1, _OVERSAMPLING])
        half = sampling.unaliased_extent(pulses, middle, axes) / (2 * margins)
        low, high = axes @ middle - half, axes @ middle + half
    else:
        low, high = (extreme(acquisition.footprint @ axes.T, 0) for extreme in (np.min, np.max))
    center, duration = _dwell(pulses, acquisition, axes, low[1], high[1])
    if pulses.beam is not None:
        low[0], high[0] = _fully_lit(center, duration, acquisition.times, low, high)
    center[0, 0] += lead
    corners = low + _CORNERS * (high - low)
    seen = pulses.select(acquisition.seeing(pulses, middle[None]))
    counts = np.ceil((high - low) * _OVERSAMPLING / sampling.resolution(seen, middle, axes))
    spacing = (high - low) / counts
    return {
        "SceneCoordinates": {
            "EarthModel": "WGS_84",
            "IARP": {"ECF": frame.origin, "LLH": frame.to_geodetic(origin).numpy()},
            "ReferenceSurface": {
                "Planar": {"uIAX": axes[0] @ frame.axes, "uIAY": axes[1] @ frame.axes}
            },
            "ImageArea": {"X1Y1": low, "X2Y2": high},
            "ImageAreaCornerPoints": frame.to_geodetic(corners @ axes).numpy()[:, :2],
            "ImageGrid": {
                "IARPLocation": -low / spacing - 0.5,
                "IAXExtent": {
                    "LineSpacing": spacing[0],
                    "FirstLine": 0,
                    "NumLines": int(counts[0]),
                },
                "IAYExtent": {
                    "SampleSpacing": spacing[1],
                    "FirstSample": 0,
                    "NumSamples": int(counts[1]),
                },
            },
        },
        "Dwell": {
            "NumCODTimes": 1,
            "CODTime": [{"Identifier": "1", "CODTimePoly": center}],
            "NumDwellTimes": 1,
            "DwellTime": [{"Identifier": "1", "DwellTimePoly": duration}],
        },
    }


def _dwell(
    pulses: Pulses, acquisition: Acquisition, axes: Array, near: float, far: float
) -> tuple[Array, Array]:
    """The polynomials of when the beam's middle passes over a point, and of how long it stays."""
    times = acquisition.times
    if pulses.beam is None or len(times) < 3:
        return np.array([[(times.min() + times.max()) / 2]]), np.array([[np.ptp(times)]])
    places, passing, stays = [], [], []
    for k in np.unique(np.linspace(1, len(times) - 2, 15).astype(int)):
        followed, around = acquisition.reference_points[k], [k - 1, k, k + 1]
        ahead = looks.unit(pulses.beam[0, :3, k] * (1, 1, 0))
        across = np.cross(looks.UP, ahead)
        reaches = (np.linspace(near, far, 3) - axes[1] @ followed) / (axes[1] @ across)
        points = followed + reaches[:, None] * across
        before, now, after = pulses.select(np.array(around)).off_beam(points[None])[0].T
        rate = (after - before) / (times[k + 1] - times[k - 1])
        places += list(points @ axes.T)
        passing += list(times[k] - now / rate)
        stays += list(2 / np.abs(rate))
    scale = np.abs(places).max(0)
    x, y = (places / scale).T
    basis = polynomial.polyvander2d(x, y, [2, 1])
    fits = np.linalg.lstsq(basis, np.column_stack([passing, stays]))[0].T.reshape(2, 3, 2)
    center, duration = fits / np.outer(scale[0] ** np.arange(3), scale[1] ** np.arange(2))
    return center, duration


def _fully_lit(center: Array, duration: Array, times: Array, low: Array, high: Array) -> Array:
    """The ends of the stretch of an area whose whole dwell was recorded, if there is one."""
    x, y = np.meshgrid(np.linspace(low[0], high[0], 201), [low[1], high[1]])
    middle, half = polynomial.polyval2d(x, y, center), polynomial.polyval2d(x, y, duration) / 2
    whole = x[0, ((middle - half >= times.min()) & (middle + half <= times.max())).all(0)]
    return (whole if len(whole) > 1 else x[0])[[0, -1]]


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace(" := ", " = ") or "UNSPECIFIED"
