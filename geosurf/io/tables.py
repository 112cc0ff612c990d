"""Tables of people and visits, read as users save them and written so that a spreadsheet runs none of their text."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from geosurf.errors import InputError
from geosurf.io.cells import MISSING, Cells, read_cells
from geosurf.io.columns import find_column, first_column, is_adni, is_identifier, require_column
from geosurf.io.labels import case_matters, commonest_spellings, sidecar_levels
from geosurf.io.missing import without_codes
from geosurf.storage import PathLike

# These could be labels, so they mean missing only among numbers.
_NO_NUMBER = {"-", "--", "–", "—", ".", "?", "none", "missing", "unknown", "nd", "inf", "-inf", "infinity"}
_ADNI_MISSING = ("-1", "-4", "-1.0", "-4.0")
_MEASURES = ("age", "etiv", "mmse", "cdr")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = re.compile(r"(?:(?:-?(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]++)?)?\t)*+")
_NO_THOUSANDS = re.compile(r"\.(?!\d{3}\t)")
_PADDED = re.compile(r"0\d+|\d{16,}")
_FORMULA = r"'*[=+\-@\t\r]"


def read_table(path: PathLike, id: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Read a table of people, visits or regional measures, as a spreadsheet or another program saved it.

    Spellings of one label, such as Male and MALE, become the commonest. Codes for missing values become NaN in the
    clinical columns whose scale rules them out, such as an MMSE of 999. Codes for sex, and numbers for diagnoses, are
    replaced by their ``Levels`` if a BIDS sidecar of the same name lies beside the table.

    Parameters
    ----------
    path
        A CSV, TSV, xlsx or qdec table.
    id
        The column that identifies people, which every row must then fill; of several names, the first that the table
        has. Columns with usual names for one stay text anyway.

    Returns
    -------
    pandas.DataFrame
        With numbers as numbers, missing values as NaN, and ids as text.

    Examples
    --------
    >>> from pathlib import Path
    >>> import geosurf as gs
    >>> _ = Path("people.csv").write_text("id;age\\n007;71,5\\n008;n/a\\n")
    >>> gs.io.read_table("people.csv").to_dict("list")
    {'id': ['007', '008'], 'age': [71.5, nan]}
    """
    path = Path(path)
    wanted = [id] if isinstance(id, str) else list(id or ())
    cells = read_cells(path, wanted or ["id"])
    names = list(cells.columns)
    key = find_column(names, "id")
    identifiers = {key, *filter(is_identifier, names)}
    if wanted:
        identifiers.add(key := first_column(names, wanted) or require_column(names, wanted[0], path))
        if "" in cells.columns[key]:
            line = cells.lines[cells.columns[key].index("")]
            raise InputError(f"{path}, line {line} has no {key}. Fill it in, or remove the line.")
    measures = {find_column(names, role) for role in _MEASURES}
    adni = is_adni(names)
    plain = {name: fit for name in names if name not in identifiers and (fit := _plain_marks(cells.columns[name]))}
    counts = {
        name: _present(values, adni)
        for name, values in cells.columns.items()
        if name not in identifiers and name not in plain
    }
    numerals = {name: _numerals(found, name in measures) for name, found in counts.items()}
    marks = {name: _possible_marks(found) for name, found in numerals.items()}
    evident = {possible for possible in (marks | plain).values() if len(possible) == 1}

    sex, diagnosis, site = (find_column(names, role) for role in ("sex", "diagnosis", "site"))

    columns = {}
    for name, values in cells.columns.items():
        if name in identifiers:
            columns[name] = _ids(values)
        elif name in plain or marks[name]:
            if name in plain:
                numbers = np.array([value or "nan" for value in values], dtype=float)
            else:
                where = f"{path}, column {name!r}"
                mark = _decimal_mark(marks[name], evident, numerals[name], cells.separator, where)
                numbers = _numbers(values, numerals[name], mark)
            columns[name] = _narrowed(without_codes(numbers, name, path, adni=adni))
        else:
            _report_stray_text(path, cells, key, name, numerals[name], refuse=name in measures)
            columns[name] = _labels(values, counts[name], may_keep_case=name not in (sex, site))
        is_coded = name == sex or (name == diagnosis and columns[name].dtype != object)
        if is_coded and (levels := sidecar_levels(path, name)):
            columns[name] = _decoded(columns[name], levels, name, path, cells.lines)
    return pd.DataFrame(columns)


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, or TSV to a ``.tsv`` name. A named index becomes the first column.

    Text that a spreadsheet would run as a formula gets an apostrophe before it, which :func:`read_table` takes off.

    Parameters
    ----------
    frame
        The table.
    path
        The file, which is replaced if it exists.

    Examples
    --------
    >>> import pandas as pd
    >>> import geosurf as gs
    >>> gs.io.write_table(pd.DataFrame({"id": ["007"], "age": [71]}), "people.tsv")
    >>> gs.io.read_table("people.tsv")["id"].tolist()
    ['007']
    """

    def inert(value: object) -> object:
        risky = isinstance(value, str) and re.match(_FORMULA, value) and not _NUMBERS["."].fullmatch(value)
        return f"'{value}" if risky else value

    frame = frame.reset_index(drop=not any(frame.index.names))
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = frame.iloc[:, index].astype(object)
            if any(inert(text) is not text for text in {value for value in column.tolist() if isinstance(value, str)}):
                column = column.map(inert)
            frame.isetitem(index, column.infer_objects())
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    frame.rename(columns=inert).to_csv(path, index=False, sep=separator)


def _plain_marks(values: list[str]) -> str:
    """The decimal marks that fit a column of nothing but plain numbers, which needs no look at each cell; else ""."""
    text = "\t".join(values) + "\t"
    if not _PLAIN.fullmatch(text) or text.count("\t") != len(values):
        return ""
    return ".," if "." not in text else "." if _NO_THOUSANDS.search(text) else ""


def _present(values: list[str], adni: bool) -> Counter[str]:
    """How often each value that is not a word for 'missing' occurs. Among labels, ADNI's −1 and −4 are such words."""
    counts = Counter(values)
    absent = [value for value in counts if value.lower() in MISSING]
    if adni and not any(_is_number(value) for value in counts if value not in _ADNI_MISSING):
        absent += _ADNI_MISSING if len(counts.keys() - {*absent, *_ADNI_MISSING}) else ()
    for value in absent:
        del counts[value]
    return counts


def _numerals(counts: Counter[str], is_measure: bool) -> dict[str, str]:
    """What each value is as a number, if it is one: a bound such as >1700 or an age of 89+ is that number."""
    values = [value for value in counts if value.lower() not in _NO_NUMBER]
    if not any(map(_is_number, values)) or (not is_measure and any(map(_PADDED.fullmatch, values))):
        return dict.fromkeys(counts, "")
    return {value: value.lstrip("<>=≤≥ ").removesuffix("+" if is_measure else "") for value in values}


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBERS.values())


def _possible_marks(numerals: dict[str, str]) -> str:
    return "".join(mark for mark, pattern in _NUMBERS.items() if all(map(pattern.fullmatch, numerals.values())))


def _decimal_mark(possible: str, evident: set[str], numerals: dict[str, str], separator: str | None, where: str) -> str:
    """Whether 1,234 is about one or about a thousand: the column says, or the other columns, or the separator."""
    example = next((text for text in numerals.values() if "." in text or "," in text), None)
    if len(possible) == 1 or example is None:
        return possible[0]
    if "." in example and separator in (None, ","):
        # A workbook's own numbers have points, so beside decimal commas it could be either.
        if evident != {","}:
            return "."
    elif len(evident) == 1:
        return next(iter(evident))
    elif (mark := "," if separator == ";" else ".") in example:
        return mark
    raise InputError(f"{where}: {example} may have a decimal or a thousands mark. Save it without thousands marks.")


def _numbers(values: list[str], numerals: dict[str, str], mark: str) -> np.ndarray:
    plain = str.maketrans({**dict.fromkeys(".,'’ "), mark: "."})
    parsed = {value: float(text.translate(plain)) for value, text in numerals.items()}
    return np.array([parsed.get(value, np.nan) for value in values])


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    whole = (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all()
    return numbers.astype(np.int64) if whole else numbers


def _report_stray_text(
    path: Path, cells: Cells, key: str | None, name: str, numerals: dict[str, str], *, refuse: bool
) -> None:
    """Speak up where a few cells keep a column of numbers from being one."""
    if not any(numerals.values()):
        return
    stray: list[str] = min(
        ([value for value, text in numerals.items() if not pattern.fullmatch(text)] for pattern in _NUMBERS.values()),
        key=len,
    )
    if 2 * len(stray) <= len(numerals):
        row = cells.columns[name].index(stray[0])
        who = f" ({cells.columns[key][row][:40]})" if key and cells.columns[key][row] else ""
        problem = (
            f"{path}, line {cells.lines[row]}{who}: {name} is {stray[0][:40]!r}, not a number like the rest of the "
            "column."
        )
        if refuse:
            raise InputError(f"{problem} Correct it, or leave the cell empty.")
        warnings.warn(f"{problem} The column is read as text.", stacklevel=3)


def _ids(values: list[str]) -> np.ndarray:
    # 17.0 is what pandas makes of the id 17 in a column with gaps.
    ids = [re.sub(r"^(\d+)[.,]0$", r"\1", _unescaped(value)) or np.nan for value in values]
    return np.array(ids, dtype=object)


def _labels(values: list[str], counts: Counter[str], *, may_keep_case: bool) -> np.ndarray:
    spellings = commonest_spellings(counts, keep_case=may_keep_case and case_matters(counts))
    labels = {value: _unescaped(label) for value, label in spellings.items()}
    return np.array([labels.get(value, np.nan) for value in values], dtype=object)


def _decoded(column: np.ndarray, levels: dict[str, str], name: str, path: Path, lines: list[int]) -> np.ndarray:
    """Codes as the sidecar's ``levels``. A label that they don't list stays, but a number would mean nothing."""
    codes = pd.Series(column).map(lambda code: str(code).removesuffix(".0"), na_action="ignore")
    words = codes.map(levels)
    if column.dtype != object and (unlisted := codes.notna() & words.isna()).any():
        raise InputError(
            f"{path}, line {lines[unlisted.argmax()]}: {name} is {codes[unlisted].iloc[0]}, but the Levels in "
            f"{path.with_suffix('.json').name} explain only {', '.join(levels)}. Add it there, or write n/a."
        )
    if column.dtype == object:  # M and F need no explaining, and a program may compare against them
        words = words.mask(codes.str[0].str.lower() == words.astype("string").str[0].str.lower())
    return words.astype(object).where(words.notna(), codes).to_numpy(object)


def _unescaped(value: str) -> str:
    return value[1:] if value.startswith("'") and re.match(_FORMULA, value) else value
