"""Ids as other tables and folders spell them."""

import re

import pandas as pd

_SCAN_SUFFIX = re.compile(r"_(ses-\w+|MR\d+|MR_d\d+|tp\d+|visit\d+)$", re.IGNORECASE)
_TIME_POINT = re.compile(r"^.+\.long\.(?=.)")
"""FreeSurfer's longitudinal stream names a scan TIMEPOINT.long.BASE, where the base is the person."""
_OASIS_FILE = re.compile(r"^(OAS\d_\d+_MR\d+)_.*", re.IGNORECASE)


def match_key(text: str) -> str:
    """An id or visit without letter case or the prefixes of BIDS. Leading zeros count: 007 is not 7."""
    return re.sub(r"(^|_)(?:sub|ses)-", r"\1", text.rstrip("/").casefold())


def persons_behind(ids: pd.Series) -> pd.Series:
    """Ids without an ending that names a scan: OAS1_0061_MR1 and OAS1_0061_MR2 are one person."""
    scans = ids.str.replace(_TIME_POINT, "", regex=True).str.replace(_OASIS_FILE, r"\1", regex=True)
    return scans.str.replace(_SCAN_SUFFIX, "", regex=True)
