"""A table's columns as targets: numbers, or classes that are chosen and merged, with the control class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.contents import CohortContents
from geosurf.errors import InputError
from geosurf.io.labels import case_matters
from geosurf.io.missing import MISSING_CODES

Label = str | int | float | bool
Selection = Sequence[Label] | Mapping[str, Label | Sequence[Label]]
"""The classes to keep, as ``["CN", "AD"]``, or to merge, as ``{"CN": "CN", "AD": ["AD", "MCI"]}``."""

MAX_CLASSES = 100
_CONTROL_NAMES = {
    *("0", "false", "cn", "hc", "nc", "cu", "nl", "con", "ctl", "ctrl", "control", "controls", "healthy", "normal"),
    *("healthy control", "healthy controls", "cognitively normal", "nondemented"),
}


def target_table(cohort: CohortContents, y: Any) -> pd.DataFrame:
    """``y`` with a row for each scan: values, or the cohort's columns of one name, of several, or of "a,b"."""
    if y is None:
        raise InputError("Name the column to predict, as in --target diagnosis or fit(cohort, 'diagnosis').")
    if isinstance(y, str):
        y = [y] if y in cohort.table else [name.strip() for name in y.split(",")]
    elif not _are_names(cohort, y):
        shape = np.shape(y)
        if len(shape) not in (1, 2) or shape[0] != len(cohort):
            raise InputError(f"y needs a value for each of the {len(cohort):,} scans; got shape {list(shape)}.")
        if isinstance(y, pd.DataFrame):
            return y.rename(columns=str).reset_index(drop=True)
        if len(shape) == 1:
            return pd.Series(y).reset_index(drop=True).to_frame(str(getattr(y, "name", None) or "y"))
        return pd.DataFrame(y).add_prefix("y")
    table = pd.concat([cohort.column(name) for name in y], axis=1)
    if table.columns.has_duplicates:
        raise InputError(f"The target {table.columns[table.columns.duplicated()][0]} is named twice.")
    return table


def _are_names(cohort: CohortContents, y: Any) -> bool:
    if not (isinstance(y, list | tuple) and y and all(isinstance(each, str) for each in y)):
        return False
    return len(y) != len(cohort) or all(each in cohort.table for each in y)


def target_column(cohort: CohortContents, y: Any) -> pd.Series:
    """The one column of :func:`target_table`."""
    table = target_table(cohort, y)
    if table.shape[1] > 1:
        raise InputError(f"Classes come from one column; got {', '.join(table)}. Several targets must be numbers.")
    return table.iloc[:, 0]


def match_label(wanted: Any, labels: Iterable[Any]) -> Any:
    """The label that ``wanted`` spells, in any letter case and as text or number."""
    present = distinct_labels(labels)
    for label in (*(each for each in present if each == wanted), *(e for e in present if _key(e) == _key(wanted))):
        return label
    raise InputError(f"There is no class {wanted!r}. The classes are: {', '.join(map(str, present[:MAX_CLASSES]))}.")


def distinct_labels(labels: Iterable[Any]) -> list[Any]:
    """The labels that occur, sorted, as plain Python values."""
    found = pd.Series(list(labels), dtype=object).dropna().unique()
    plain = [label.item() if isinstance(label, np.generic) else label for label in found]
    return sorted(plain, key=lambda label: (isinstance(label, str), label))


def find_control(labels: Iterable[Any], control: Label | None = None) -> Label | None:
    """The control class: ``control``, or else the one label that is 0 or a usual name such as CN, or else None."""
    if control is not None:
        return match_label(control, labels)
    usual = [label for label in distinct_labels(labels) if _key(label) in _CONTROL_NAMES]
    return usual[0] if len(usual) == 1 else None


def select_classes(labels: Iterable[Any], classes: Selection | None, *, strict: bool = True) -> pd.Series:
    """``labels`` after merging, with those that ``classes`` does not name missing.

    Unless ``strict``, a named class may be absent, as it may be from a test set.
    """
    column = pd.Series(list(labels), dtype=object)
    if classes is None:
        return column
    if isinstance(classes, str):
        raise InputError(f"classes must be a list such as ['CN', 'AD'], or a dict that merges; got {classes!r}.")
    present = distinct_labels(column)
    pairs = classes.items() if isinstance(classes, Mapping) else [(None, member) for member in classes]
    renamed: dict[Any, Any] = {}
    for name, members in pairs:
        for member in members if isinstance(members, list | tuple | set) else [members]:
            if strict or _key(member) in map(_key, present):
                label = match_label(member, present)
                if label in renamed:
                    raise InputError(f"The class {label!r} is selected twice. Name each class once.")
                renamed[label] = label if name is None else name
    return pd.Series([renamed.get(label) for label in column], dtype=object)


def parse_selection(text: str | None) -> Selection | None:
    """The classes to keep, from "CN,AD", or to merge, from "CN,AD=AD+MCI"."""
    if text is None:
        return None
    parts = [part.strip() for part in text.split(",")]
    if "=" not in text:
        return parts
    merged = [part.partition("=") for part in parts]
    return {name.strip(): members.split("+") if equals else [name] for name, equals, members in merged}


def looks_continuous(values: pd.Series) -> bool:
    """Whether a target is numbers with more than 10 values."""
    return pd.api.types.is_numeric_dtype(values.infer_objects()) and values.nunique() > 10


def thirds(values: pd.Series, name: str) -> pd.Series:
    """The words for each number's third, as categories in rising order."""
    values = pd.to_numeric(values, errors="coerce").astype(float)
    low, high = values.quantile([1 / 3, 2 / 3])
    spans = f"1st third: up to {low:.4g}", f"2nd third: to {high:.4g}", f"3rd third: above {high:.4g}"
    words = [f"{name}, {span}" for span in spans]
    codes = np.where(values.isna(), -1, (values > low).astype(int) + (values > high))
    return pd.Series(pd.Categorical.from_codes(codes, words), values.index)


def find_classes(labels: pd.Series, control: Label | None, classes: Selection | None) -> tuple[tuple[Label, ...], Any]:
    """The selected classes, the control first, and that control or None."""
    name = labels.name
    selected = select_classes(labels, classes)
    found = distinct_labels(selected)
    if len(found) < 2:
        held = f"only one class, {found[0]!r}" if found else "no values"
        raise InputError(f"{name} has {held}. A classifier needs at least two classes.")
    if len(found) > MAX_CLASSES or (len(found) > 10 and len(found) > selected.count() / 4):
        raise InputError(
            f"{name} has {len(found):,} different values in {selected.count():,} scans, too many for classes. "
            "To predict a number, use SurfaceRegressor (--task regression)."
        )
    spellings: dict[str, Any] = {}
    for label in found:
        if spellings.setdefault(_key(label), label) != label and not case_matters(found):
            raise InputError(f"{name} has both {spellings[_key(label)]!r} and {label!r}. Spell each class one way.")
    control = find_control(found, control)
    found.sort(key=lambda label: label != control)
    return tuple(found), control


def class_numbers(labels: pd.Series, classes: Sequence[Label], selection: Selection | None) -> NDArray[np.float64]:
    """[scans] each label's position in ``classes`` after merging, in any spelling; NaN for the others."""
    exact = {label: number for number, label in enumerate(classes)}
    spelt = {_key(label): number for label, number in exact.items()}
    selected = select_classes(labels, selection, strict=False)
    return np.array([np.nan if pd.isna(e) else exact.get(e, spelt.get(_key(e), np.nan)) for e in selected], float)


def numbers_in(table: pd.DataFrame, ids: NDArray[np.str_]) -> NDArray[np.float64]:
    """[scans, columns] a table of targets as numbers. Text, and codes such as 999 for a missing value, are refused."""
    numbers = table.astype(object).apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    for (name, given), column in zip(table.items(), numbers.T, strict=True):
        if len(bad := np.flatnonzero(given.notna() & ~np.isfinite(column))):
            raise InputError(
                f"{ids[bad[0]]}: {name} is {given.iloc[bad[0]]!r}, which is not a number ({len(bad):,} such values). "
                "Correct or empty them, or predict classes with SurfaceClassifier (--task classification)."
            )
        if (far := _far_off(column)).any():
            raise InputError(
                f"{ids[far][0]}: {name} is {column[far][0]:g} ({far.sum():,} such values), while all the others lie "
                f"from {np.nanmin(column[~far]):g} to {np.nanmax(column[~far]):g}. Empty a code for a missing value, "
                "and correct a slip. If the values are real, predict their logarithm."
            )
    return numbers


def _far_off(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Usual codes for "missing" that lie a whole range from the other values, and anything ten ranges from them."""
    coded = np.isin(values, MISSING_CODES)
    rest = np.unique(values[~coded & ~np.isnan(values)])
    if len(rest) < 3:
        return np.zeros(len(values), dtype=bool)
    gap = np.diff(rest).argmax()
    sides = rest[: gap + 1], rest[gap + 1 :]
    for own, other in (sides, sides[::-1]):
        few = np.isin(values, other)
        if len(own) >= 10 and few.sum() <= 0.2 * len(values) and rest[gap + 1] - rest[gap] > 10 * np.ptp(own):
            return few
    return coded & (np.maximum(rest[0] - values, values - rest[-1]) > np.ptp(rest))


def _key(label: Any) -> str:
    text = " ".join(str(label).replace("_", " ").split()).casefold()
    return text.removesuffix(".0")
