"""Numbers that stand for "missing" in clinical columns, such as an MMSE of 999."""

import re
import warnings

import numpy as np
from numpy.typing import NDArray

from geosurf.io.columns import ROLES, simplified

MISSING_CODES = [-1, -2, -3, -4, -7, -8, -9] + [
    sign * int(digit * count + last)
    for sign in (1, -1)
    for count in range(1, 6)
    for digit, last in ("95", "96", "97", "98", "99", "88", "77", "66")
]
# These are too often real values to count as codes anywhere but outside a known scale.
_OUTSIDE_A_SCALE = [*MISSING_CODES, -5, -6, 8, 9, 555]
# The highest value of each scale. None of them goes below 0.
_SCALES = {
    ROLES["age"]: 130,
    ROLES["mmse"] + r" naccmmse mmse_(bl|baseline) moca(_total|_score|tots|_bl)? naccmoca faq(_?total|_bl)?": 30,
    ROLES["cdr"] + " cdrglob": 3,
    r"cdr_?(sb|sob|sum)(_bl)? cdr_sum_of_boxes": 18,
    r"adas_?(cog)?_?(11|13)?(_bl)?": 85,
    r"gds(_?total|_score)? gdtotal naccgds": 30,
    r"(pt)?educ(at|ation)?(_years|_yrs)? years_(of_)?education": 40,
    r"(fs|v|p)?iq": 250,
    r"bmi": 100,
    r"apoe_?4": 2,
    ROLES["etiv"]: np.inf,
}
_HIGHEST = [(re.compile(names.replace(" ", "|")), highest) for names, highest in _SCALES.items()]
# The columns of ADNI's case report forms and assays, in which its data dictionary reserves −1 and −4.
_ADNI_RAW = re.compile(
    r"(mm|cd|gd|pt|hm|vs|av|dx|bc|mh|npi|faq|ecog|ravlt|adas|apgen|tra[ab]|dspan|cat|bnt|clock|copy)[a-z\d]*"
    r"(_immediate|_bl)?|l(imm|del)total|digitscor|totscore|total(11|13|mod)|q\d+(score)?|abeta\d*|p?tau|site"
)


def without_codes(values: NDArray[np.float64], name: str, where: object, *, adni: bool) -> NDArray[np.float64]:
    """The column ``name`` with NaN for its missing-value codes, and a warning that says so.

    A code is a usual one that the column's scale rules out. If other values lie outside the scale too, it is another
    scale than the name suggests, and nothing changes. In a table of ADNI's, −1 and −4 are codes in its raw columns.
    """
    simple = simplified(name)
    highest = next((highest for names, highest in _HIGHEST if names.fullmatch(simple)), None)
    if highest is None and not (adni and _ADNI_RAW.fullmatch(simple)):
        return values
    below, above = values < 0, values > (np.inf if highest is None else highest)
    coded = below & np.isin(values[below], (-1, -4) if highest is None else _OUTSIDE_A_SCALE).all()
    coded |= above & np.isin(values[above], _OUTSIDE_A_SCALE).all()
    if not coded.any():
        return values
    if unusual := sorted(set(values[coded]) - ({-1, -4} if adni else set())):
        codes = " and ".join(f"{code:g}" for code in unusual)
        warnings.warn(
            f"{where}: {name} is {codes} in {np.isin(values, unusual).sum():,} of the rows, which its scale does not "
            "allow. That is read as missing.",
            stacklevel=3,
        )
    return np.where(coded, np.nan, values)
