"""A study's columns in the analysis's terms: ids, times, diagnoses, covariates, scores and features."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from geosurf.analysis.features import MORPHOLOGY, feature_columns, feature_name, kind_of, some
from geosurf.analysis.norms import label
from geosurf.analysis.trajectories import SCORES
from geosurf.errors import InputError
from geosurf.io.columns import ROLES, find_column, require_column, simplified
from geosurf.io.conventions import head_size, months_since_baseline, numeric, sex_codes

HEADER_HINT = (
    "Name such columns kind:region (volume:lh_hippocampus) or as FreeSurfer's tables do, or say which they are: "
    "--column volume:hippocampus=Hippocampus (columns=)."
)
_CDR_STAGES = {0.0: "CDR 0", 0.5: "CDR 0.5", 1.0: "CDR 1+", 2.0: "CDR 1+", 3.0: "CDR 1+"}


def roles(frame: pd.DataFrame, columns: Mapping[str, str], where: str) -> dict[str, str]:
    """The column that plays each role: the one that ``columns`` names, or else the one with a usual name."""
    if unknown := [key for key in columns if key not in ROLES and not feature_name(key)]:
        raise InputError(f"{unknown[0]!r} is neither a feature (kind:region) nor a role: {', '.join(ROLES)}.")
    if frame.columns.has_duplicates:
        raise InputError(f"{where} has the column {frame.columns[frame.columns.duplicated()][0]!r} twice.")
    plain = plain_columns(frame)
    found = {
        role: require_column(plain, columns[role], where) if role in columns else find_column(plain, role)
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


def features(parts: Sequence[pd.DataFrame], columns: Mapping[str, str], where: str) -> pd.DataFrame:
    """The features of tables that have the same rows, under their ``kind:region`` names."""
    named = {key: name for key, name in columns.items() if key not in ROLES}
    renamed = {require_column(parts[0], name, where): feature_name(key) for key, name in named.items()}
    names: list[str] = []
    blocks = []
    for part in parts:
        own = feature_columns(part) | {header: name for header, name in renamed.items() if header in part and name}
        block = part[list(own)]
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
            raise InputError(f"{name} is given twice, with different values. Remove one of its columns.")
        values[:, names.index(name)] = lowest
    return pd.DataFrame(values, columns=names).loc[:, ~table.columns.duplicated()]


def scans_and_visits(
    frame: pd.DataFrame, roles: Mapping[str, str], later: pd.DataFrame | None, chosen: bool, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of ``frame`` in our terms, and the scores of its rows and of ``later`` ones.

    ``chosen`` says that the user named the column of diagnoses.
    """
    later_roles = {}
    if later is not None:
        found = {role: find_column(later, roles.get(role, role)) or find_column(later, role) for role in ROLES}
        later_roles = {role: name for role, name in found.items() if name}
        later_roles.setdefault("id", found["id"] or require_column(later, "id", "The follow-up table"))
    months, later_months = _months(frame, roles, later, later_roles)
    known = {"id": text(frame[roles["id"]]), "months": months}
    readers = {"age": numeric, "sex": sex_codes, "etiv": head_size, "field_strength": _tesla, "site": text}
    known |= {role: read(frame[roles[role]]) for role, read in readers.items() if role in roles}
    known |= _diagnoses(frame, roles, chosen, notes)
    if "age" in known and _is_baseline_age(known["id"], known["age"], months):
        known["age"] = known["age"] + months / 12
        notes.append("Age is the same at all of a person's visits, so it is read as the age at baseline.")
    others = {name: frame[name] for name in plain_columns(frame) if name not in known}

    visits = _visits(frame, roles, known["id"], months)
    if later is not None:
        more = _visits(later, later_roles, text(later[later_roles["id"]]), later_months)
        if more.shape[1] == 2:
            raise InputError(f"The follow-up table has neither MMSE nor CDR. It has: {some(later.columns, 20)}.")
        visits = pd.concat([more, visits]) if visits.shape[1] > 2 else more
    visits = visits.dropna(subset="months")
    if len(visits) > 1:  # a visit that both tables have counts once
        visits = visits.groupby([visits.id.to_numpy(), visits.months.round(2).to_numpy()]).first()
    return pd.DataFrame(known | others), visits.reset_index(drop=True)


def text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(label, na_action="ignore")


def is_true(column: pd.Series) -> pd.Series:
    return text(column).map(lambda value: str(value).lower() in ("true", "1", "yes"))


def _tesla(column: pd.Series) -> pd.Series:
    """ADNI writes 1.5 Tesla MRI."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    return numeric(
        column.astype("string").str.replace(r"(?i)\s*T(esla)?( MRI)?$", "", regex=True).str.replace(",", ".")
    )


def _months(
    frame: pd.DataFrame, roles: Mapping[str, str], later: pd.DataFrame | None, later_roles: Mapping[str, str]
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

    def own(table: pd.DataFrame, names: Mapping[str, str]) -> pd.Series:
        kept = [names[role] for role in ("id", "visit", "time") if role in names]
        return months_since_baseline(table[list(dict.fromkeys(kept))], names["id"], names.get("time"))

    if later is None:
        return own(frame, roles) if ids.duplicated().any() else at_baseline, None
    later_ids = text(later[later_roles["id"]])
    if len(later) and not later_ids.isin(ids).any():
        raise InputError(
            f"The follow-up table has none of the people: its first is {later_ids.iloc[0]!r}, and ours {ids.iloc[0]!r}."
        )
    if all("date" in simplified(each.get("time", "")) for each in (roles, later_roles)):
        # Dates count from a person's first one, which may be in either table.
        dates = pd.concat([frame[roles["time"]], later[later_roles["time"]]], ignore_index=True)
        both = months_since_baseline(pd.DataFrame({"id": [*ids, *later_ids], "date": dates}))
        return both[: len(frame)], both[len(frame) :].reset_index(drop=True)
    later_months = own(later, later_roles)
    if "time" not in roles and "visit" in roles and "visit" in later_roles:
        times = dict(zip(zip(later_ids, text(later[later_roles["visit"]]), strict=True), later_months, strict=True))
        keys = zip(ids, text(frame[roles["visit"]]), strict=True)
        matched = pd.Series([times.get(key, np.nan) for key in keys])
        if matched.notna().all() or pd.api.types.is_numeric_dtype(frame[roles["visit"]]):
            return matched.mask(matched.isna() & ~ids.duplicated(keep=False), 0.0), later_months
    return own(frame, roles) if timed else at_baseline, later_months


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


def _is_baseline_age(ids: pd.Series, age: pd.Series, months: pd.Series) -> bool:
    """ADNI repeats the age at baseline on every visit."""
    if not (months > 12).any():
        return False
    both = pd.DataFrame({"age": age, "months": months}).dropna().groupby(ids)
    spans = both.max() - both.min()
    return bool((spans.months > 12).any() and (spans.age == 0).all())


def _visits(frame: pd.DataFrame, roles: Mapping[str, str], ids: pd.Series, months: pd.Series | None) -> pd.DataFrame:
    scores = {score: _score(frame[roles[score]], score) for score in SCORES if score in roles}
    return pd.DataFrame({"id": ids, "months": months, **scores})


def _score(column: pd.Series, score: str) -> pd.Series:
    values = numeric(column)
    values = values.where(values >= 0)  # negative numbers are codes for 'missing'
    valid = values.isin(_CDR_STAGES) if score == "cdr" else values <= SCORES[score][1]
    if (wrong := values[~valid & values.notna()]).size:
        scale = "global CDR is 0, 0.5, 1, 2 or 3 (the sum of boxes won't do)" if score == "cdr" else "MMSE ends at 30"
        raise InputError(f"The column {column.name!r} has {wrong.iloc[0]:g}, but {scale}. Correct or empty it.")
    return values
