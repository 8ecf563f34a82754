"""What a CPHD file's XML says of the scene, and where it contradicts the vectors' parameters."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np

from torchsar.io import files
from torchsar.io.acquisition import Dwell, Labels
from torchsar.io.cphd.layout import Channel, Layout, identified
from torchsar.io.cphd.vectors import column
from torchsar.io.frame import Frame
from torchsar.scene import Array

_HIGHEST_ORDER = 64  # of a polynomial
_REFERENCE_POINT = "SceneCoordinates/IARP/ECF"


def identity(layout: Layout, name: str, default: str = "") -> str:
    group = "CollectionID" if layout.version.startswith("1") else "CollectionInfo"
    return files.text(layout.xml, f"{group}/{name}", default)


def labels(layout: Layout, channel: Channel) -> Labels:
    bistatic = identity(layout, "CollectType") == "BISTATIC"
    start = Labels.start
    for path in ("Global/Timeline/CollectionStart", "Global/CollectStart"):
        with suppress(ValueError):
            start = datetime.fromisoformat(files.text(layout.xml, path))
    return Labels(
        collector=identity(layout, "CollectorName", "unknown"),
        name=identity(layout, "CoreName", "unknown"),
        illuminator=identity(layout, "IlluminatorName", "unknown") if bistatic else "",
        start=start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC),
        channel=channel.identifier,
        polarization=channel.polarization,
        classification=identity(layout, "Classification", "UNKNOWN"),
        release=identity(layout, "ReleaseInfo"),
    )


def frame(layout: Layout, reference_points: Array) -> Frame:
    """The frame about the image area's reference point or, failing that, the middle vector's."""
    with suppress(ValueError):
        return Frame.about(files.vector(layout.xml, _REFERENCE_POINT))
    return Frame.about(reference_points[len(reference_points) // 2])


def footprint(layout: Layout, frame: Frame) -> Array | None:
    """The scene's corners, on z = 0. Capella's ImageArea is in other units, so it is not used."""
    height = frame.to_geodetic((0, 0, 0))[2].item()
    for path in ("SceneCoordinates/ImageAreaCornerPoints/IACP", "Global/ImageArea/Corner/ACP"):
        with suppress(ValueError):
            places = [
                [files.number(corner, "Lat"), files.number(corner, "Lon"), height]
                for corner in files.find_all(layout.xml, path)
            ]
            if len(places) == 4 and len({tuple(place) for place in places}) == 4:
                return frame.from_geodetic(places).numpy() * (1, 1, 0)
    return None


def dwell(layout: Layout, channel: Channel, frame: Frame) -> Dwell | None:
    xml, surface = layout.xml, "SceneCoordinates/ReferenceSurface"
    if (about := identified(xml, "Channel/Parameters", channel.identifier)) is None:
        return None
    with suppress(ValueError):
        origin = frame.to_local(files.vector(xml, _REFERENCE_POINT)).numpy()
        if files.find_all(xml, f"{surface}/Planar"):
            steps = [frame.axes @ files.vector(xml, f"{surface}/Planar/uIA{x}") for x in "XY"]
        else:  # radians of latitude and longitude per metre
            place = frame.to_geodetic(origin).numpy()
            turns = [files.vector(xml, f"{surface}/HAE/uIA{x}LL", ("Lat", "Lon")) for x in "XY"]
            ends = place + np.pad(np.degrees(turns), ((0, 0), (0, 1)))
            steps = list(frame.from_geodetic(ends).numpy() - origin)
        center, duration = (
            _polynomial(xml, f"Dwell/{name}Time", files.text(about, f"DwellTimes/{name}Id"))
            for name in ("COD", "Dwell")
        )
        return Dwell(origin, np.linalg.pinv(np.array(steps)).T, center, duration)
    return None


def slips(layout: Layout, channel: Channel, parameters: Array, mode: str) -> Iterator[str]:
    """The ways in which the XML is wrong, given the parameters of the valid vectors."""
    if not layout.version.startswith("1"):
        return
    if (problem := _schema_error(layout.xml)) is not None:
        yield f"its XML breaks the schema, and is read regardless: {problem}"

    low, high = column(parameters, "FX1").min(), column(parameters, "FX2").max()
    near, far, sent = (column(parameters, name, np.nan) for name in ("TOA1", "TOA2", "TxTime"))
    fixed, wrong = mode == "SPOTLIGHT", []
    # The file's limits span all its channels, so they need only hold this one.
    for path, actual, side, slack in (
        ("FxBand/FxMin", low, -1, 1e-6 * high),
        ("FxBand/FxMax", high, 1, 1e-6 * high),
        ("TOASwath/TOAMin", np.fmin.reduce(near), -1, 1e-10),
        ("TOASwath/TOAMax", np.fmax.reduce(far), 1, 1e-10),
        ("Timeline/TxTime1", sent.min(), -1, 1e-5),
        ("Timeline/TxTime2", sent.max(), 1, 1e-5),
    ):
        with suppress(ValueError):
            if side * (actual - files.number(layout.xml, f"Global/{path}")) > slack:
                wrong.append(path.split("/")[1])
    if (about := identified(layout.xml, "Channel/Parameters", channel.identifier)) is not None:
        for name, actual in (("FxC", (low + high) / 2), ("FxBW", high - low)):
            with suppress(ValueError):
                if abs(actual - files.number(about, name)) > 1e-6 * high:
                    wrong.append(name)
        if (files.text(about, "SRPFixed", str(fixed)).lower() in ("true", "1")) != fixed:
            wrong.append("SRPFixed")
    if wrong:
        yield f"the vectors' parameters disagree with the XML's {', '.join(wrong)}, and are used"

    swath = np.nan_to_num((far - near) * column(parameters, "SCSS")).max()
    if layout.domain == "FX" and swath > 1.001:
        yield (
            f"its swath, TOA1 to TOA2, is {swath:.3g} times what its frequency step can hold, so "
            "echoes may be aliased in range"
        )


def _polynomial(xml: files.Element, path: str, identifier: str) -> Array:
    from sarkit.cphd import Poly2dType

    entry = identified(xml, path, identifier)
    found = [] if entry is None else files.find_all(entry, f"{path.split('/')[1]}Poly")
    try:
        orders = [int(order) for part in found[0].iter() for order in part.attrib.values()]
        if max(orders) <= _HIGHEST_ORDER:
            return Poly2dType().parse_elem(found[0])
    except (IndexError, TypeError):
        pass
    raise ValueError(f"its XML has no usable {path}")


def _schema_error(xml: files.Element) -> str | None:
    from lxml import etree

    namespace = etree.QName(xml).namespace
    if (schema := _schema(namespace)) is None:
        return f"its namespace is {'missing' if namespace is None else 'unknown'}"
    if schema.validate(xml):
        return None
    return " ".join(schema.error_log[0].message.replace(f"{{{namespace}}}", "").split())[:200]


@cache
def _schema(namespace: str | None) -> Any:
    from lxml import etree
    from sarkit.cphd import VERSION_INFO

    known = VERSION_INFO.get(namespace or "")
    return known and etree.XMLSchema(file=str(known["schema"]))
