"""A study's columns in the analysis's terms: ids, times, diagnoses, covariates, scores and features."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.analysis.features import MORPHOLOGY, feature_columns, feature_name, kind_of
from geosurf.analysis.norms import label
from geosurf.analysis.trajectories import SCORES
from geosurf.errors import InputError, some
from geosurf.io.columns import ROLES, find_column, find_role, require_column, simplified
from geosurf.io.ids import match_key
from geosurf.tables.conventions import age_at_visits, head_size, months_since_baseline, numeric, sex_codes
from geosurf.tables.faults import naming_rows, refuse_cells

HEADER_HINT = (
    "Name such columns kind:region (volume:lh_hippocampus) or as FreeSurfer's tables do, or say which they are: "
    "--column volume:hippocampus=Hippocampus (columns=)."
)
_CDR_STAGES = {0.0: "CDR 0", 0.5: "CDR 0.5", 1.0: "CDR 1+", 2.0: "CDR 1+", 3.0: "CDR 1+"}


@dataclass(frozen=True, eq=False)
class Source:
    """A table, and the ``name`` by which messages call it."""

    table: pd.DataFrame
    name: str


def roles(frame: pd.DataFrame, columns: Mapping[str, str], where: str) -> dict[str, str]:
    """The column that plays each role: the one that ``columns`` names, or else the one with a usual name."""
    if unknown := [key for key in columns if key not in ROLES and not feature_name(key)]:
        raise InputError(f"{unknown[0]!r} is neither a feature (kind:region) nor a role: {', '.join(ROLES)}.")
    if frame.columns.has_duplicates:
        raise InputError(f"{where} has the column {frame.columns[frame.columns.duplicated()][0]!r} twice.")
    plain = plain_columns(frame)
    found = {
        role: require_column(plain, columns[role], where) if role in columns else find_role(plain, role)
        for role in ROLES
    }
    found["id"] = found["id"] or require_column(plain, "id", where)
    if frame[found["id"]].isna().any():
        raise InputError(f"{where}: row {frame[found['id']].isna().argmax() + 1} has no {found['id']}. Fill it in.")
    return {role: name for role, name in found.items() if name}


def plain_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold no feature."""
    regional = feature_columns(frame)
    return [name for name in frame.columns if name not in regional]


def features(parts: Sequence[Source], ids: pd.Series, columns: Mapping[str, str]) -> pd.DataFrame:
    """The features of tables that have the same rows, under their ``kind:region`` names."""
    named, where = {key: name for key, name in columns.items() if key not in ROLES}, parts[0].name
    renamed = {require_column(parts[0].table, name, where): feature_name(key) for key, name in named.items()}
    names: list[str] = []
    blocks = []
    for part in parts:
        chosen = {header: name for header, name in renamed.items() if header in part.table and name}
        own = feature_columns(part.table) | chosen
        block = part.table[list(own)]
        with naming_rows(part.name, ids):
            for header in block.select_dtypes(exclude=["number", "bool"]):
                block = block.assign(**{header: numeric(block[header])})
        names += own.values()
        blocks.append(block.to_numpy(dtype=float, na_value=np.nan))
    if not names:
        raise InputError(f"{where} has no regional features. {HEADER_HINT}")
    values = np.hstack(blocks)
    values[~np.isfinite(values) | (np.array([kind_of(name) in MORPHOLOGY for name in names]) & (values <= 0))] = np.nan
    table = pd.DataFrame(values, columns=names)
    # Tables that pool FreeSurfer versions have both Thalamus-Proper and Thalamus, each for some of the people.
    for name in table.columns[table.columns.duplicated()].unique():
        lowest, highest = table[name].min(axis=1), table[name].max(axis=1)
        if (lowest < highest).any():
            who = ids[lowest < highest].iloc[0]
            raise InputError(f"{name} is given twice, with different values for {who}. Remove one of its columns.")
        values[:, names.index(name)] = lowest
    return pd.DataFrame(values, columns=names).loc[:, ~table.columns.duplicated()]


def scans_and_visits(
    frame: pd.DataFrame, roles: Mapping[str, str], later: Source | None, chosen: bool, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of ``frame`` in our terms, and the scores of its rows and of ``later`` ones.

    ``chosen`` says that the user named the column of diagnoses.
    """
    ids = text(frame[roles["id"]])
    later_roles: dict[str, str] = {}
    _refuse_changes(ids.rename(roles["id"]), ids.map(match_key), "Spell one person's id in one way.")
    if later is not None:
        later, later_roles = _follow_up(later, ids, roles)
    months, later_months = _months(frame, roles, later, later_roles, notes)
    known = {"id": ids, "months": months}
    readers = {"age": _age, "sex": sex_codes, "etiv": head_size, "field_strength": _tesla, "site": text}
    known |= {role: read(frame[roles[role]]) for role, read in readers.items() if role in roles}
    known |= _diagnoses(frame, roles, chosen, notes)
    if "etiv" in known and (rival := _other_head_size(frame, roles["etiv"], known["etiv"])):
        notes.append(
            f"Head size is read from {roles['etiv']}, and {rival} differs. A reference and its new people need the "
            "same one: choose it with --column etiv=NAME (columns=)."
        )
    if "sex" in known:
        _refuse_changes(known["sex"].rename(roles["sex"]), ids, "Correct the one that is wrong.")
    if "age" in known and (ages := _ages_at_visits(frame, roles, months)) is not None:
        if (ages > known["age"]).any():
            notes.append("Age is the same at all of a person's visits, so it is read as the age at baseline.")
        known["age"] = ages
    if (again := pd.DataFrame({"id": ids, "months": months}).duplicated() & months.notna()).any():
        notes.append(
            f"{ids[again].nunique():,} of the people have several rows at one time. A reference takes the first, and "
            "an explanation the last."
        )
    others = {name: frame[name] for name in plain_columns(frame) if name not in known}

    visits = _visits(frame, roles, ids, months)
    if later is not None:
        later_ids = later.table[later_roles["id"]]
        with naming_rows(later.name, later_ids):
            more = _visits(later.table, later_roles, later_ids, later_months)
        if more.shape[1] == 2:
            raise InputError(f"{later.name} has neither MMSE nor CDR. It has: {some(later.table.columns, 20)}.")
        visits = pd.concat([more, visits]) if visits.shape[1] > 2 else more
    visits = visits.dropna(subset="months")
    if len(visits) > 1:  # a visit that both tables have counts once
        visits = visits.groupby([visits.id.to_numpy(), visits.months.round(2).to_numpy()]).first()
    return pd.DataFrame(known | others), visits.reset_index(drop=True)


def text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(label, na_action="ignore")


def is_true(column: pd.Series) -> pd.Series:
    return text(column).map(lambda value: str(value).lower() in ("true", "1", "yes"))


def _follow_up(later: Source, ids: pd.Series, roles: Mapping[str, str]) -> tuple[Source, dict[str, str]]:
    """The table with its ids spelled as the scans' are, and its columns' roles."""
    table = later.table
    found = {role: find_column(table, roles.get(role, role)) or find_column(table, role) for role in ROLES}
    id = found["id"] = found["id"] or require_column(table, "id", later.name)
    if table[id].isna().any():
        raise InputError(f"{later.name}: row {table[id].isna().argmax() + 1} has no {id}. Fill it in.")
    theirs, spellings = text(table[id]), dict(zip(ids.map(match_key), ids, strict=True))
    ours = theirs.map(lambda each: spellings.get(match_key(each), each))
    if len(table) and not ours.isin(ids).any():
        raise InputError(f"{later.name} has none of the people: its first is {theirs[0]!r}, and ours {ids[0]!r}.")
    table = table.copy()
    table[id] = ours
    return Source(table, later.name), {role: name for role, name in found.items() if name}


def _refuse_changes(values: pd.Series, people: pd.Series, advice: str) -> None:
    if people.is_unique:
        return
    first = values.groupby(people).transform("first")
    if (changed := values.notna() & (values != first)).any():
        refuse_cells(values, changed, f"but an earlier row of that person has {first[changed].iloc[0]!r}. {advice}")


def _other_head_size(frame: pd.DataFrame, name: str, sizes: pd.Series) -> str | None:
    rival = find_column([each for each in plain_columns(frame) if each != name], "etiv")
    if rival is None or not pd.api.types.is_numeric_dtype(frame[rival]):
        return None
    return rival if ((head_size(frame[rival]) / sizes - 1).abs() > 1e-3).any() else None


def _age(column: pd.Series) -> pd.Series:
    ages = numeric(column)
    # Children's ages may be in months, so no fixed limit would do alone.
    wrong = (ages < 0) | ((ages > 130) & (ages > 4 * ages.dropna().median()))
    refuse_cells(ages, wrong, "which is no age like the others. Correct or empty it.")
    return ages


def _ages_at_visits(frame: pd.DataFrame, roles: Mapping[str, str], months: pd.Series) -> pd.Series | None:
    if not months.any() and ("time" in roles or "visit" in roles):
        # A lone scan is the analysis's baseline, but may be years after the study's.
        with suppress(InputError):
            months = _own_months(frame, roles)
    return age_at_visits(frame, roles["id"], roles["age"], months)


def _tesla(column: pd.Series) -> pd.Series:
    """ADNI writes 1.5 Tesla MRI."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    return numeric(
        column.astype("string").str.replace(r"(?i)\s*T(esla)?( MRI)?$", "", regex=True).str.replace(",", ".")
    )


def _months(
    frame: pd.DataFrame,
    roles: Mapping[str, str],
    later: Source | None,
    later_roles: Mapping[str, str],
    notes: list[str],
) -> tuple[pd.Series, pd.Series | None]:
    """The times of both tables' rows, from one baseline."""
    ids = text(frame[roles["id"]])
    timed = "time" in roles or "visit" in roles
    if not timed and ids.duplicated().any():
        raise InputError(
            f"{ids[ids.duplicated()].iloc[0]} has several rows, but no column says when they were. Add a column named "
            "months, days or date, or remove the repeat."
        )
    at_baseline = pd.Series(0.0, frame.index)
    if later is None:
        return _own_months(frame, roles) if ids.duplicated().any() else at_baseline, None
    table, later_ids = later.table, later.table[later_roles["id"]]
    ours_dated, theirs_dated = ("date" in simplified(each.get("time", "")) for each in (roles, later_roles))
    if ours_dated and theirs_dated:
        # Dates count from a person's first one, which may be in either table.
        dates = pd.concat([frame[roles["time"]], table[later_roles["time"]]], ignore_index=True)
        with naming_rows(f"The scans and {later.name}", everyone := [*ids, *later_ids]):
            both = months_since_baseline(pd.DataFrame({"id": everyone, "date": dates}))
        return both[: len(frame)], both[len(frame) :].reset_index(drop=True)
    with naming_rows(later.name, later_ids):
        later_months = _own_months(table, later_roles)
    if "time" not in roles and "visit" in roles and "visit" in later_roles:
        times = dict(zip(zip(later_ids, text(table[later_roles["visit"]]), strict=True), later_months, strict=True))
        keys = zip(ids, text(frame[roles["visit"]]), strict=True)
        matched = pd.Series([times.get(key, np.nan) for key in keys])
        if matched.notna().all() or pd.api.types.is_numeric_dtype(frame[roles["visit"]]):
            return matched.mask(matched.isna() & ~ids.duplicated(keep=False), 0.0), later_months
    if theirs_dated:
        notes.append(
            "Each person's first date in the follow-up counts as their baseline. If that is a later visit, time both "
            "tables by dates, or both by months."
        )
    return _own_months(frame, roles) if timed else at_baseline, later_months


def _own_months(table: pd.DataFrame, roles: Mapping[str, str]) -> pd.Series:
    kept = [roles[role] for role in ("id", "visit", "time") if role in roles]
    return months_since_baseline(table[list(dict.fromkeys(kept))], roles["id"], roles.get("time"))


def _diagnoses(frame: pd.DataFrame, roles: Mapping[str, str], chosen: bool, notes: list[str]) -> dict[str, pd.Series]:
    name = roles.get("diagnosis") or roles.get("cdr")
    if name is None:
        return {}
    if name == roles.get("cdr"):
        return {"diagnosis": _score(frame[name], "cdr").map(_CDR_STAGES)}
    diagnoses = text(frame[name])
    spellings: dict[str, str] = {}
    for each in diagnoses.dropna().unique():
        if (other := spellings.setdefault(each.lower().strip(" .,;"), each)) != each:
            raise InputError(f"{name} has both {other!r} and {each!r}. Spell each diagnosis one way.")
    if not chosen and {"converted", "nondemented"} <= spellings.keys():
        # OASIS-2's label tells the future, which would leak into the clusters that are to predict it.
        notes.append(f"{name} says who later converted. Those people count as nondemented, as they were at baseline.")
        diagnoses = diagnoses.replace(spellings["converted"], spellings["nondemented"])
    return {"diagnosis": diagnoses}


def _visits(frame: pd.DataFrame, roles: Mapping[str, str], ids: pd.Series, months: pd.Series | None) -> pd.DataFrame:
    scores = {score: _score(frame[roles[score]], score) for score in SCORES if score in roles}
    return pd.DataFrame({"id": ids, "months": months, **scores})


def _score(column: pd.Series, score: str) -> pd.Series:
    values = numeric(column)
    values = values.where(values >= 0)  # negative numbers are codes for 'missing'
    valid = values.isin(_CDR_STAGES) if score == "cdr" else values <= SCORES[score][1]
    scale = "global CDR is 0, 0.5, 1, 2 or 3 (the sum of boxes won't do)" if score == "cdr" else "MMSE ends at 30"
    refuse_cells(values, ~valid & values.notna(), f"but {scale}. Correct or empty it.")
    return values
