"""Text tables of numbers, in the dialects that spreadsheets and data sets use."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from pixtrack_ros.errors import FileFormatError

FORMAT_HINT = "save it as CSV in UTF-8"
_DELIMITERS = ";\t,| "  # By priority: a comma or a space may also occur inside a cell.
_MIN_COLUMN_COUNT = 4


def read_lines(path: Path) -> list[str]:
    """Return the lines in lowercase. Only ASCII cells are used, so other bytes may be replaced."""
    return path.read_text(encoding="utf-8-sig", errors="replace").lower().split("\n")


def select_delimiter(line: str) -> str:
    return max(_DELIMITERS, key=lambda mark: min(line.count(mark), _MIN_COLUMN_COUNT - 1))


def iter_rows(
    path: Path, lines: Sequence[str], delimiter: str, first_line_number: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = first_line_number
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line_number, cells
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise FileFormatError(f"{path}, line {line_number}: {error}: {FORMAT_HINT}") from None
