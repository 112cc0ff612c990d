"""What is predicted: choosing and merging classes, and finding the control class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.errors import InputError

Label = str | int | float | bool
Selection = Sequence[Label] | Mapping[str, Label | Sequence[Label]]
"""The classes to keep, as ``["CN", "AD"]``, or to merge, as ``{"CN": "CN", "AD": ["AD", "MCI"]}``."""

MAX_CLASSES = 100
_CONTROL_NAMES = {
    *("0", "false", "cn", "hc", "nc", "cu", "nl", "con", "ctl", "ctrl", "control", "controls", "healthy", "normal"),
    *("healthy control", "healthy controls", "cognitively normal", "nondemented"),
}


@dataclass(frozen=True)
class Targets:
    """``values`` [scans] are indices into ``classes``, or numbers for regression; NaN marks a scan without a target."""

    values: NDArray[np.float64]
    classes: tuple[Label, ...] = ()
    """The control class, where there is one, comes first."""
    control: Label | None = None
    name: str = "target"

    @property
    def known(self) -> NDArray[np.int64]:
        """The rows that have a target."""
        return np.flatnonzero(~np.isnan(self.values))

    @property
    def labels(self) -> NDArray[np.object_]:
        """[scans] each one's class or number, or None."""
        named = [None if np.isnan(each) else self.classes[int(each)] if self.classes else each for each in self.values]
        return np.array(named, dtype=object)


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


def require_control(classes: Sequence[Label], control: Label | None) -> None:
    """An explanation speaks for the disease by default, and the alphabet does not say which class that is."""
    if classes and control is None:
        raise InputError(
            f"Nothing says which of {', '.join(map(str, classes))} is the control class. Train with --control "
            "(control=), or name the class to explain with --target (target=)."
        )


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


def is_regression(values: pd.Series, task: str, control: Any, classes: Any) -> bool:
    """Whether to regress, where ``task`` is regression, classification or auto."""
    chosen = control is not None or classes is not None
    if task == "regression" and chosen:
        raise InputError("control and classes are for classification, but the task is regression.")
    return task == "regression" or (task == "auto" and not chosen and looks_continuous(values))


def class_targets(
    labels: Iterable[Any], name: str, control: Label | None = None, classes: Selection | None = None
) -> Targets:
    """Number the selected classes, the control first."""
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
        if spellings.setdefault(_key(label), label) != label:
            raise InputError(f"{name} has both {spellings[_key(label)]!r} and {label!r}. Spell each class one way.")
    control = find_control(found, control)
    found.sort(key=lambda label: label != control)
    index = {label: number for number, label in enumerate(found)}
    return Targets(np.array([index.get(label, np.nan) for label in selected], float), tuple(found), control, name)


def number_targets(values: Iterable[Any], name: str, ids: Sequence[str] | NDArray[np.str_]) -> Targets:
    """Read a regression target."""
    given = pd.Series(list(values), dtype=object)
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if len(bad := np.flatnonzero(given.notna() & ~np.isfinite(numbers))):
        raise InputError(
            f"{ids[bad[0]]}: {name} is {given[bad[0]]!r}, which is not a number ({len(bad):,} such values). Correct or "
            "empty them, or predict classes with SurfaceClassifier (--task classification)."
        )
    if len(np.unique(numbers[~np.isnan(numbers)])) < 2:
        raise InputError(f"{name} does not vary, so there is nothing to predict.")
    return Targets(numbers, name=name)


def _key(label: Any) -> str:
    text = " ".join(str(label).replace("_", " ").split()).casefold()
    return text.removesuffix(".0")
