"""Objects in a heat map, such as FOMO's: cells over a threshold that touch, and their centroid."""

from __future__ import annotations

from typing import Any

from .answers import Found, Output, find, found_at, keep_best
from .network import Error


def centroids(net: Any, threshold: float = 0.5, index: int = 0, **settings: Any) -> list[Found]:
    """The objects in a whole output, best first. `settings` are HeatMap's."""
    heat_map = HeatMap(net, threshold, index, **settings)
    values = net.stored(index)
    row_step, cell_step, class_step = heat_map._grid[3:]
    for row in range(heat_map.rows):
        heat_map._scan(row, values, row * row_step, cell_step, class_step)
    return heat_map.objects()


class _Blob:
    def __init__(self, left: int, top: int) -> None:
        self.peak = self.mass = self.moment_x = self.moment_y = 0
        self.left = self.right = left
        self.top = top

    def absorb(self, other: _Blob) -> None:
        self.peak = max(self.peak, other.peak)
        self.mass += other.mass
        self.moment_x += other.moment_x
        self.moment_y += other.moment_y
        self.left = min(self.left, other.left)
        self.right = max(self.right, other.right)
        self.top = min(self.top, other.top)


class HeatMap:
    """Takes a map's rows in order, and remembers only the runs of cells in the latest.

    Cells of one class join if they touch, corners included. The channel `background` is left out,
    unless it is the only one. With "auto" that is channel 0, or none if the compiler saw none.
    """

    def __init__(
        self,
        net: Any,
        threshold: float = 0.5,
        index: int = 0,
        background: int | str | None = "auto",
        limit: int = 64,
        channels_first: bool | None = None,
    ) -> None:
        self._net = net
        self._output = output = Output(net, index)
        self._level = output.level(threshold)
        self._limit = limit
        self._grid = grid = output.grid(channels_first)
        self.rows, self.columns, self._channels = grid[:3]
        channels = self._channels
        if background == "auto":
            background = None if index in getattr(net, "no_background", ()) else 0
        self._classes = [each for each in range(channels) if each != background or channels == 1]
        # The network makes rows of this map only if the compiler saw the same map.
        self._has_rows = channels == 1 or grid[5] == 1 or grid == tuple(output.recorded or ())
        self._runs: dict[int, list[Any]] = {}
        self._finished: list[Any] = []

    def add_row(self, row: int, values: Any) -> None:
        """`values` is a row as `on_row` gets it, pixel by pixel. Row 0 begins a new map."""
        if not self._has_rows or len(values) != self.columns * self._channels:
            raise Error(
                "that is not a row of this map: check index and channels_first, "
                "or compile without --by-rows and use centroids()"
            )
        self._scan(row, values, 0, self._channels, 1)

    def _scan(self, row: int, values: Any, start: int, step: int, class_step: int) -> None:
        if not row:
            self._runs = {}
            self._finished = []
        for number in self._classes:
            first = start + number * class_step
            stop = first + self.columns * step
            above = self._runs.get(number, [])
            position = find(values, first, stop, step, self._level)
            if position >= stop and not above:
                continue
            self._runs[number] = runs = self._runs_in(values, first, position, stop, step, row)
            _join(above, runs)
            self._finish(number, above, runs, row)
            if row == self.rows - 1:
                self._finish(number, runs, [], self.rows)

    def objects(self) -> list[Found]:
        """After the last row: the best `limit` of them, best first."""
        keep_best(self._finished, self._limit)
        return [
            found_at(self._net, number, self._output.real(peak), x, y, box)
            for peak, _, number, x, y, box in self._finished
        ]

    def _runs_in(
        self, values: Any, start: int, position: int, stop: int, step: int, row: int
    ) -> list[Any]:
        """Lists each run of cells as its first column, the column after its last, and its blob."""
        runs: list[Any] = []
        while position < stop:
            column = (position - start) // step
            blob = _Blob(column, row)
            while position < stop and values[position] >= self._level:
                value = values[position]
                weight = max(1, value - self._output.zero)
                blob.peak = max(blob.peak, value)
                blob.mass += weight
                blob.moment_x += weight * column
                column += 1
                position += step
            blob.moment_y = blob.mass * row
            blob.right = column
            runs.append([blob.left, column, blob])
            position = find(values, position, stop, step, self._level)
        return runs

    def _finish(self, number: int, runs: list[Any], below: list[Any], bottom: int) -> None:
        """Records the blobs of these runs that do not go on below."""
        for blob in {run[2] for run in runs} - {run[2] for run in below}:
            x, y = self._point(blob.moment_x / blob.mass + 0.5, blob.moment_y / blob.mass + 0.5)
            box = self._point(blob.left, blob.top) + self._point(blob.right, bottom)
            self._finished.append((blob.peak, blob.mass, number, x, y, box))
        if len(self._finished) > 2 * self._limit:
            keep_best(self._finished, self._limit)

    def _point(self, x: float, y: float) -> tuple[float, float]:
        return self._output.fractions(x, y, self.columns, self.rows)


def _join(above: list[Any], runs: list[Any]) -> None:
    for run in runs:
        for upper in above:
            if upper[0] > run[1]:
                break
            if upper[1] >= run[0] and upper[2] is not run[2]:
                merged = run[2]
                upper[2].absorb(merged)
                for each in above + runs:
                    if each[2] is merged:
                        each[2] = upper[2]
