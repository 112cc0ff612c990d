"""The text of a table's cells, below whatever stands above its header."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path

import pandas as pd

from geosurf.errors import InputError
from geosurf.io.columns import first_column, simplified
from geosurf.io.files import decoded, reading

MAX_BYTES = 500 * 2**20
MAX_CELLS = 30_000_000
MISSING = {"", "n/a", "na", "n.a.", "nan", "<na>", "null", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
_HEADER_WITHIN = 100
_HEAD_BYTES = 2**20
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "median", "sd", "std", "min", "max", "count"}
_WORD = re.compile(r"[^\W_]")
_NUMBER = re.compile(r"[-+]?[\d.,]+")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Cells:
    """``columns`` of text by header; each row's line in the file; and the separator, which is None in a workbook."""

    columns: dict[str, list[str]]
    lines: list[int]
    separator: str | None


def read_cells(path: Path, ids: Sequence[str]) -> Cells:
    """The cells of a CSV, TSV or xlsx file. Of several sheets, the first whose header has one of ``ids`` is read."""
    with reading(path, "table", MAX_BYTES):
        if path.suffix.lower() in (".xls", ".ods", ".sav", ".numbers"):
            raise InputError(f"{path}: {path.suffix} files can't be read. Save the table as .xlsx or .csv.")
        separator = None
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            sheets = [_from_header(_filled(rows, path), ids) for rows in _sheets(path)]
            keyed = (rows for rows in sheets if len(rows) > 1 and first_column(rows[0][1], ids))
            rows = next(keyed, max(sheets, key=len))
        else:
            separator = _separator(_text(path, _HEAD_BYTES), ids)
            _count_cells(path, separator)
            text = _text(path)
            if separator == " ":
                text = re.sub(r"(?m)^#.*|[^\S\r\n]", " ", text)
            rows = _from_header(_filled(_split(text, separator, strict=True), path), ids)
    if len(rows) < 2:
        raise InputError(f"{path} has no rows below a header.")
    header, body = rows[0][1], rows[1:]
    body = [row for row in body if row[1] != header]  # as left by `cat` of several tables
    body = _without_summaries(body)
    return Cells(_columns(header, body, path, separator), [line for line, _ in body], separator)


def _text(path: Path, size: int = -1) -> str:
    with path.open("rb") as file:
        text = decoded(file.read(size))
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or .xlsx.")
    return text


def _split(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        # An unclosed quote swallows the lines after it, and with them people.
        if strict and len(cells) and cells[-1].endswith("\n") and separator in cells[-1]:
            raise csv.Error(f"a quotation mark is never closed: {cells[-1][:30]!r}")
        yield reader.line_num, cells


def _separator(text: str, ids: Sequence[str]) -> str:
    """The separator that gives most lines the same number of cells. Commas come last: they may be decimal."""

    def agreement(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in islice(_split(text, separator), 2 * _HEADER_WITHIN))
        return max((lines for width, lines in widths.items() if width > 1), default=0)

    best = max("\t;|,", key=agreement)
    # FreeSurfer's tables may have any white space. Elsewhere a space belongs to a name, as in a lone "Subject ID".
    lines = [line for line in text.splitlines()[:_HEADER_WITHIN] if line.strip() and not line.startswith("#")]
    header = lines[0].split() if lines else []
    is_keyed = first_column(header, [*ids, "id"]) and not first_column(lines[:1], [*ids, "id"])
    is_even = all(len(line.split()) == len(header) for line in lines[:-1])
    signs = [2 * agreement(best) < len(lines), is_even, header[:1] == ["fsid"]]
    return " " if is_keyed and sum(signs) >= 2 else best


def _count_cells(path: Path, separator: str) -> None:
    """Refuse too large a table from its bytes, before each cell has become an object."""
    count, mark = 0, separator.encode()
    with path.open("rb") as file:
        while chunk := file.read(_HEAD_BYTES):
            count += len(chunk.split()) if separator == " " else chunk.count(mark) + chunk.count(b"\n")
            _check_count(count, path)


def _check_count(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells. Keep the columns that you need.")


def _sheets(path: Path) -> Iterator[Iterator[Row]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MB for a table.")
    with path.open("rb") as file:
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            shown = ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
            yield enumerate(shown, 1)


def _shown(value: object, number_format: str | None) -> str:
    if isinstance(value, int) and re.fullmatch("00+", number_format or ""):
        return str(value).zfill(len(number_format or ""))  # an id that the sheet shows as 007
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _filled(rows: Iterable[Row], path: Path) -> list[Row]:
    """Rows with their cells tidied, and without those that are empty or only a rule of dashes."""
    kept, count = [], 0
    for line, cells in rows:
        _check_count(count := count + len(cells), path)
        tidy = list(map(str.strip, cells if "".join(cells).isascii() else map(_plain, cells)))
        if any(map(_WORD.search, tidy)):
            kept.append((line, tidy))
    return kept


def _plain(cell: str) -> str:
    return re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", cell)).replace("−", "-")


def _from_header(rows: list[Row], ids: Sequence[str]) -> list[Row]:
    """Drop titles and notes: the header is a row about as full as the table, best one that names the id column."""
    top = [[cell for cell in cells if cell] for _, cells in rows[:_HEADER_WITHIN]]
    width = max(map(len, top), default=0)
    full = [index for index, cells in enumerate(top) if 2 * len(cells) > width]
    worded = [index for index in full if not any(map(_NUMBER.fullmatch, top[index]))]
    keyed = [index for index in worded if first_column(top[index], ids)]
    return rows[max(keyed or worded[:1] or full[:1] or [0], key=lambda index: len(top[index]) if top else 0) :]


def _without_summaries(body: list[Row]) -> list[Row]:
    """Drop last rows such as Total or Mean. One that is filled in as the others are is a person of that name."""
    end = len(body)
    while end > 1 and simplified(next(filter(None, body[end - 1][1]))) in _SUMMARIES:
        end -= 1
    return body[:end] + [row for row in body[end:] if not _sums_up(row[1], [cells for _, cells in body[:end]])]


def _sums_up(last: list[str], rows: list[list[str]]) -> bool:
    """Whether a row has none of the others' labels, and mostly numbers that follow from theirs."""
    title, *filled = (index for index, cell in enumerate(last) if cell)
    follow = []
    for index in filled:
        column = [cells[index] for cells in rows if index < len(cells)]
        if (value := _rough_number(last[index])) is None:
            if last[index] in column and last[index].lower() not in MISSING and _WORD.search(last[index]):
                return False
            continue
        numbers = pd.Series(map(_rough_number, column), dtype=float)
        known = numbers.agg(["sum", "mean", "median", "std", "min", "max", "count"])
        kind = {"total": "sum", "totals": "sum", "average": "mean", "sd": "std"}.get(
            word := simplified(last[title]), word
        )
        rounding = 0.51 * 10.0 ** -len(re.sub(r"^[^.,]*[.,]?", "", last[index]))
        candidates = known[[kind, "count"]].tolist() + [numbers.std(ddof=0)] * (kind == "std")
        follow.append(any(math.isclose(value, each, rel_tol=1e-4, abs_tol=rounding) for each in candidates))
    return 2 * sum(follow) >= len(follow)


def _rough_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "" if "." in cell else ".")) if _NUMBER.fullmatch(cell) else None
    except ValueError:
        return None


def _columns(header: list[str], body: list[Row], path: Path, separator: str | None) -> dict[str, list[str]]:
    named = max(index for index, name in enumerate(header) if name) + 1
    _check_count(len(body) * len(header), path)
    # A line with fewer cells than most has lost one, and nothing says which.
    usual = min(named, Counter(len(cells) for _, cells in body).most_common(1)[0][0]) if separator else 0
    for line, cells in body:
        if any(cells[len(header) if separator else len(cells) :]) or len(cells) < usual:
            raise InputError(
                f"{path}, line {line} ({cells[0][:40]!r}) has {len(cells)} cells, but the header has {named}. Look "
                f"for a missing or stray {separator!r}, a note below the table, or a file that was cut short."
            )
    columns: dict[str, list[str]] = {}
    down = zip_longest(*(cells for _, cells in body), fillvalue="")
    for index, (name, column) in enumerate(zip(header, chain(down, repeat([""] * len(body))), strict=False)):
        values = list(column)
        name = " ".join(name.split()) or (f"column {index + 1}" if any(values) else "")
        if name and columns.setdefault(name, values) != values:
            raise InputError(f"{path} has two different columns named {name!r}. Rename or remove one.")
    return columns
