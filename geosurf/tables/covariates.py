"""A table's covariates and clinical scores in one coding, whichever study's conventions it follows."""

import pandas as pd

from geosurf.io.columns import find_role
from geosurf.tables.conventions import head_size, numeric, sex_codes
from geosurf.tables.faults import naming_rows, refuse_cells
from geosurf.tables.people import People, as_text
from geosurf.tables.study import Log

CDR_STAGES = (0.0, 0.5, 1.0, 2.0, 3.0)
_MMSE_BEST = 30


def coded_covariates(people: People, log: Log) -> dict[str, pd.Series]:
    """Those of age, sex, etiv (mm³), field_strength (tesla) and site that the table has."""
    readers = {"age": _age, "sex": sex_codes, "etiv": head_size, "field_strength": _tesla, "site": as_text}
    table, names = people.table, {role: people.column(role) for role in readers}
    with naming_rows(people.name, table[people.id]):
        known = {role: readers[role](table[name]) for role, name in names.items() if name}
        if "sex" in known and not table[people.id].is_unique:
            first = known["sex"].groupby(table[people.id]).transform("first")
            if (changed := known["sex"].notna() & (known["sex"] != first)).any():
                cause = f"but an earlier row of that person has {first[changed].iloc[0]!r}. Correct the wrong one."
                refuse_cells(known["sex"].rename(names["sex"]), changed, cause)
    rival = find_role([name for name in table if name != names["etiv"]], "etiv")
    is_number = rival and "etiv" in known and pd.api.types.is_numeric_dtype(table[rival])
    if is_number and ((head_size(table[rival]) / known["etiv"] - 1).abs() > 1e-3).any():
        log.notes[
            f"Head size is read from {names['etiv']}, and {rival} differs. A reference and its new people need the "
            "same one: choose it with --column etiv=NAME (columns=)."
        ] = None
    return known


def clinical_scores(people: People) -> dict[str, pd.Series]:
    """Those of mmse and cdr that the table has, checked against their scales."""
    scales = {"mmse": "MMSE ends at 30", "cdr": "global CDR is 0, 0.5, 1, 2 or 3 (the sum of boxes won't do)"}
    scores = {}
    with naming_rows(people.name, people.table[people.id]):
        for score, scale in scales.items():
            if name := people.column(score):
                values = numeric(people.table[name])
                scores[score] = values = values.where(values >= 0)  # negative numbers are codes for 'missing'
                valid = values.isin(CDR_STAGES) if score == "cdr" else values <= _MMSE_BEST
                refuse_cells(values, ~valid & values.notna(), f"but {scale}. Correct or empty it.")
    return scores


def _age(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_numeric_dtype(column):
        # HCP publishes ages as 22-25, which runs to the 26th birthday, and 36+.
        bounds = column.astype("string").str.extract(r"^(\d+)\s*(?:[-–]\s*(\d+)|\+)$").astype(float)
        column = column.astype(object).where(bounds[0].isna(), bounds.mean(axis=1) + 0.5)
    ages = numeric(column)
    # Children's ages may be in months, so no fixed limit would do alone.
    wrong = (ages < 0) | ((ages > 130) & (ages > 4 * ages.dropna().median()))
    refuse_cells(ages, wrong, "which is no age like the others. Correct or empty it.")
    return ages


def _tesla(column: pd.Series) -> pd.Series:
    """ADNI writes 1.5 Tesla MRI."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    text = column.astype("string").str.replace(r"(?i)\s*T(esla)?( MRI)?$", "", regex=True)
    return numeric(text.str.replace(",", "."))
