"""Join a sheet's curves into closed loops, and select those that may be the part."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from pixtrack_ros.inspection.dxf import Sheet
from pixtrack_ros.inspection.nominal import find_circle
from pixtrack_ros.inspection.polygons import (
    compute_size,
    contains_points,
    orient_counterclockwise,
    to_complex,
    to_rows,
)
from pixtrack_ros.tracking.drawing import Drawing, compute_area

_JOIN_FRACTION = 2e-5  # Of the sheet's extent. Nearer ends are one node.
_MAX_CHAIN_COUNT = 20  # Text that is drawn as lines has many, and an outline is among the longest.
_MAX_GAP_FRACTION = 0.7  # Of an open chain's length. A wider gap is a corner, or a straight line.


class Candidates(NamedTuple):
    drawings: list[Drawing]
    """Largest first. The image decides between a frame, the part and its other views."""
    gap: tuple[complex, complex] | None
    """The ends of the longest chain of curves that nearly closes."""


class _Graph:
    """Half-edge 2i runs along curve i, and 2i + 1 against it. `nodes` holds each one's start."""

    def __init__(self, curves: list[np.ndarray]) -> None:
        self.curves = curves
        ends = np.array([curve[[0, -1]] for curve in curves]).ravel()
        self.tolerance = _JOIN_FRACTION * abs(compute_size(np.concatenate(curves)))
        unique_ends, indices = np.unique(ends, return_inverse=True)
        pairs = cKDTree(to_rows(unique_ends)).query_pairs(self.tolerance, output_type="ndarray")
        self.nodes: list[int] = _label_components(pairs, len(unique_ends))[indices].tolist()
        distinct: dict[tuple[object, ...], int] = {}
        for index, curve in enumerate(curves):
            if abs(curve - curve[0]).max() > self.tolerance:
                middle = np.round(curve.mean() / (10 * self.tolerance))
                distinct.setdefault((*sorted(self.nodes[2 * index : 2 * index + 2]), middle), index)
        self.curve_indices = list(distinct.values())
        """Without duplicates and points."""

    def get_points(self, half_edge: int) -> np.ndarray:
        return self.curves[half_edge // 2][:: -1 if half_edge % 2 else 1]

    def collect_departures(self, curve_indices: list[int]) -> dict[int, set[int]]:
        """Return the half-edges that start at each node."""
        departures = defaultdict(set)
        for index in curve_indices:
            for half_edge in 2 * index, 2 * index + 1:
                departures[self.nodes[half_edge]].add(half_edge)
        return departures

    def split_components(self, curve_indices: list[int]) -> list[list[int]]:
        """Return the connected groups, in the order of their first curves."""
        pairs = np.reshape(self.nodes, (-1, 2))[curve_indices]
        labels, groups = _label_components(pairs, max(self.nodes) + 1), defaultdict(list)
        for index in curve_indices:
            groups[labels[self.nodes[2 * index]]].append(index)
        return list(groups.values())

    def find_dangling(self) -> set[int]:
        """Return the curves that lead only to a free end, such as center and dimension lines."""
        departures, dangling = self.collect_departures(self.curve_indices), set()
        pending = list(departures)
        while pending:
            if len(half_edges := departures[pending.pop()]) == 1:
                reverse = half_edges.pop() ^ 1
                dangling.add(reverse // 2)
                departures[self.nodes[reverse]].discard(reverse)
                pending.append(self.nodes[reverse])
        return dangling

    def trace_boundary(self, curve_indices: list[int]) -> np.ndarray:
        """Return a component's outer face: the largest of those that right turns enclose."""
        successors, faces = {}, []
        for half_edges in self.collect_departures(curve_indices).values():
            ordered = sorted(half_edges, key=self._get_direction)
            for index, half_edge in enumerate(ordered):
                successors[ordered[index - 1] ^ 1] = half_edge
        while successors:
            half_edge, pieces = next(iter(successors)), []
            while half_edge in successors:
                pieces.append(self.get_points(half_edge)[:-1])
                half_edge = successors.pop(half_edge)
            faces.append(np.concatenate(pieces))
        return orient_counterclockwise(max(faces, key=lambda face: abs(compute_area(face))))

    def _get_direction(self, half_edge: int) -> float:
        points = self.get_points(half_edge)
        return cmath.phase(points[1] - points[0])


def find_candidates(sheet: Sheet) -> Candidates:
    if not sheet.curves:
        return Candidates([], None)
    graph = _Graph(sheet.curves)
    dangling = graph.find_dangling()
    closed = [index for index in graph.curve_indices if index not in dangling]
    loops = [graph.trace_boundary(component) for component in graph.split_components(closed)]
    loops = [loop for loop in loops if compute_area(loop) > graph.tolerance**2]
    chains = sorted(_iter_open_chains(graph, sorted(dangling)), key=lambda chain: -chain[0])
    children = _nest_loops(loops)

    def iter_holes(parent: int) -> Iterator[int]:
        """Only the innermost circle of a counterbore goes through."""
        for child in children[parent]:
            yield from iter_holes(child) if children[child] else [child]

    def iter_outlines(parent: int) -> Iterator[int]:
        for index in children[parent]:
            loop, inner = loops[index], children[index]
            # These are the holes of an outline that is open, or that is taken for a frame.
            if not inner and len(children[parent]) > 1 and find_circle(loop):
                continue
            if any(contains_points(hull, loop) for _, _, hull in chains[:_MAX_CHAIN_COUNT]):
                continue
            yield index
            has_text = (contains_points(loop, text) for text in sheet.text_positions[:, None])
            if _is_upright_rectangle(loop) and (any(children[i] for i in inner) or any(has_text)):
                yield from iter_outlines(index)

    drawings = [
        Drawing(tuple(loops[i] for i in [index, *sorted(iter_holes(index))]))
        for index in sorted(iter_outlines(-1), key=lambda index: -compute_area(loops[index]))
    ]
    return Candidates(drawings, chains[0][1] if chains else None)


def _label_components(pairs: np.ndarray, node_count: int) -> np.ndarray:
    matrix = coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), shape=(node_count, node_count))
    return connected_components(matrix, directed=False)[1]


def _iter_open_chains(
    graph: _Graph, dangling: list[int]
) -> Iterator[tuple[float, tuple[complex, complex], np.ndarray]]:
    """Yield the length, the two ends and the convex hull of each chain that nearly closes."""
    for component in graph.split_components(dangling):
        departures = graph.collect_departures(component).values()
        ends = [complex(graph.get_points(*edges)[0]) for edges in departures if len(edges) == 1]
        curves = [graph.curves[index] for index in component]
        length = sum(float(abs(np.diff(curve)).sum()) for curve in curves)
        if len(ends) == 2 and abs(ends[1] - ends[0]) < _MAX_GAP_FRACTION * length:
            hull = cv2.convexHull(to_rows(np.concatenate(curves)).astype(np.float32))
            yield length, (ends[0], ends[1]), to_complex(hull)


def _nest_loops(loops: list[np.ndarray]) -> dict[int, list[int]]:
    """Return the indices of the loops directly inside each one, and at -1 the outermost."""
    areas, children = np.array([compute_area(loop) for loop in loops]), defaultdict(list)
    bounds = np.array([(*to_rows(loop).min(axis=0), *-to_rows(loop).max(axis=0)) for loop in loops])
    for index, loop in enumerate(loops):
        outer = np.flatnonzero((bounds < bounds[index]).all(axis=1))
        probes = loop[:: math.ceil(len(loop) / 8)]
        parents = (i for i in outer[np.argsort(areas[outer])] if contains_points(loops[i], probes))
        children[int(next(parents, -1))].append(index)
    return children


def _is_upright_rectangle(loop: np.ndarray) -> bool:
    size = compute_size(loop)
    return compute_area(loop) > 0.9999 * size.real * size.imag
