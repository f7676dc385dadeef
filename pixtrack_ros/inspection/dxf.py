"""Read the visible curves of a DXF file, as polylines in meters."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ezdxf
import numpy as np
from ezdxf import units

from pixtrack_ros.errors import FileFormatError

MAX_FILE_BYTES, MAX_ENTITY_COUNT, _MAX_BLOCK_DEPTH = 20 * 2**20, 50_000, 16
METERS_PER_UNIT = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254}
_ARC_STEP = math.radians(0.5)  # The chord's error is 1e-5 of the radius.
_CIRCLE_VERTEX_COUNT = 64  # The gauge refits a circle to them.
_SPLINE_ERROR = 1e-5  # Of the curve's extent.
_DASH_LENGTH_CODE = 49
_METER_CODE: Any = units.M
_TEXT_TYPES = ("TEXT", "MTEXT", "ATTRIB")


class Sheet(NamedTuple):
    """Points are complex."""

    curves: list[np.ndarray]
    """In the file's order. A closed curve repeats its first point."""
    text_positions: np.ndarray
    meters_per_unit: float
    unit_note: str


class _Style(NamedTuple):
    """What a block's entities inherit from its reference."""

    layer: str = "0"
    is_solid: bool = True
    depth: int = 0


def read_sheet(path: Path, unit: str | None = None) -> Sheet:
    """`unit`, a key of `METERS_PER_UNIT`, overrides the file's. Raises OSError, FileFormatError."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FileFormatError(f"{path} is larger than the {MAX_FILE_BYTES} bytes allowed for DXF")
    logging.getLogger("ezdxf").setLevel(logging.ERROR)
    curves, text_positions = [], []
    try:
        document = ezdxf.readfile(path)
        factor, unit_note = _select_unit(document.units, unit)
        for count, entity in enumerate(_iter_visible(document, document.modelspace(), _Style())):
            if count == MAX_ENTITY_COUNT:
                raise FileFormatError(f"it has more than {MAX_ENTITY_COUNT} entities")
            if entity is not None and entity.dxftype() in _TEXT_TYPES:
                text_positions.append(entity.dxf.insert)
            elif entity is not None and len(points := _flatten_entity(entity)) > 1:
                curves.append(factor * points)
        if not all(np.isfinite(curve).all() for curve in curves):
            raise FileFormatError("a coordinate is not finite")
    except PermissionError:
        raise
    except Exception as error:  # ezdxf raises many types for a damaged file.
        raise FileFormatError(
            f"cannot read {path} as a DXF drawing ({str(error) or 'it is truncated'}): "
            "export the part as DXF again"
        ) from None
    return Sheet(curves, factor * _to_points(text_positions), factor, unit_note)


def _select_unit(file_unit: Any, unit: str | None) -> tuple[float, str]:
    if unit:
        return METERS_PER_UNIT[unit], f"its unit is given as {unit}"
    if not file_unit:
        return METERS_PER_UNIT["mm"], "it has no units, so millimeters are assumed"
    # ezdxf rounds its factor for the inch.
    factor = float(f"{units.conversion_factor(file_unit, _METER_CODE):.8g}")
    return factor, f"its units are {units.unit_name(file_unit).lower()}"


def _iter_visible(document: Any, entities: Iterable[Any], parent: _Style) -> Iterator[Any]:
    """Yield each entity with blocks expanded, or None for one that is not a visible solid line."""
    if parent.depth > _MAX_BLOCK_DEPTH:
        raise FileFormatError(f"its blocks are nested more than {_MAX_BLOCK_DEPTH} deep")
    for entity in entities:
        if not entity.dxf.is_supported("linetype"):
            yield None
            continue
        name = parent.layer if entity.dxf.layer == "0" else entity.dxf.layer
        layer = document.layers.get(name) if name in document.layers else None
        linetype = entity.dxf.linetype.lower()
        if linetype == "bylayer":
            linetype = layer.dxf.linetype.lower() if layer else "continuous"
        is_solid = parent.is_solid if linetype == "byblock" else _is_solid(document, linetype)
        is_off = layer is not None and (layer.is_off() or layer.is_frozen())
        is_hidden = is_off or entity.dxf.invisible or name.lower() == "defpoints"
        if entity.dxftype() != "INSERT":
            yield entity if is_solid and not is_hidden else None
            continue
        for reference in entity.multi_insert() if entity.mcount > 1 else [entity]:
            yield None  # It counts toward the limit.
            if not is_hidden:
                style = _Style(name, is_solid, parent.depth + 1)
                yield from _iter_visible(document, reference.virtual_entities(), style)


def _is_solid(document: Any, linetype: str) -> bool:
    """Center, hidden and phantom lines have a dash pattern, whatever their name."""
    if linetype not in document.linetypes:
        return linetype in ("continuous", "solid", "")
    tags = document.linetypes.get(linetype).pattern_tags.tags
    return sum(tag.code == _DASH_LENGTH_CODE for tag in tags) < 2


def _flatten_entity(entity: Any) -> np.ndarray:
    """Return no points for a dimension, a hatch, or anything else that is not a curve."""
    kind, attributes = entity.dxftype(), entity.dxf
    if kind == "LINE":
        return _to_points([attributes.start, attributes.end])
    if kind in ("ARC", "CIRCLE"):
        start, span, count = 0.0, math.tau, _CIRCLE_VERTEX_COUNT
        if kind == "ARC":
            start = math.radians(attributes.start_angle)
            span = math.radians((attributes.end_angle - attributes.start_angle) % 360 or 360)
            count = math.ceil(span / _ARC_STEP)
        angles, (x, y, z) = start + np.linspace(0, span, count + 1), attributes.center
        # A mirrored arc has its own axes.
        frame = [(x, y, z), (attributes.radius, 0, 0), (0, attributes.radius, 0)]
        center, x_axis, y_axis = _to_points(entity.ocs().points_to_wcs(frame))
        return center + x_axis * np.cos(angles) + y_axis * np.sin(angles)
    if kind in ("ELLIPSE", "SPLINE"):
        rough_points = _to_points(entity.flattening(math.inf, 8))
        extent = abs(rough_points - rough_points[0]).max()
        return _to_points(entity.flattening(_SPLINE_ERROR * extent or 1, 16))
    is_polyline = kind == "POLYLINE" and (entity.is_2d_polyline or entity.is_3d_polyline)
    if kind == "LWPOLYLINE" or is_polyline:
        return _join_segments([_flatten_entity(segment) for segment in entity.virtual_entities()])
    return _to_points([])


def _join_segments(segments: list[np.ndarray]) -> np.ndarray:
    """An arc is always counterclockwise, so it may run against its polyline."""
    if len(segments) < 2:
        return segments[0] if segments else _to_points([])
    gaps = abs(segments[0][[0, -1], None] - segments[1][[0, -1]]).min(axis=1)
    joined = [segments[0][::-1] if gaps[0] < gaps[1] else segments[0]]
    for segment in segments[1:]:
        start_gap, end_gap = abs(segment[[0, -1]] - joined[-1][-1])
        joined.append((segment[::-1] if end_gap < start_gap else segment)[1:])
    return np.concatenate(joined)


def _to_points(vectors: Iterable[Any]) -> np.ndarray:
    return np.array([complex(vector[0], vector[1]) for vector in vectors], complex)
