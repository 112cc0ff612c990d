"""What an evaluation gives, as tables, as text and as a folder."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from geosurf.io import write_table
from geosurf.storage import PathLike, new_folder

_TABLES = ("scores", "groups", "comparison", "calibration", "age_gap", "predictions")
_MOST_GROUPS = 24


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of :func:`evaluate`. ``lower`` and ``upper`` bound a 95% interval; a table may be empty."""

    scores: pd.DataFrame
    """Indexed by score: value, lower, upper."""
    groups: pd.DataFrame
    """by, group, people, scans, score, value, lower, upper."""
    comparison: pd.DataFrame
    """rival, trained_on, score, scans, model, other, difference (model less other), lower, upper, p."""
    calibration: pd.DataFrame
    """class, scans, predicted, observed, lower, upper: a row for each tenth of the probability scale that has scans."""
    age_gap: pd.DataFrame
    """by, group, scans, score, value, lower, upper: the mean plain and corrected gap in years."""
    predictions: pd.DataFrame
    """A row per scored scan, with its id, so this table is private."""
    left_out: Mapping[str, int]
    """The number of scans that were not scored, by reason."""
    notes: list[str]
    methods: str
    """A paragraph that states what was done."""
    words: Mapping[str, str]
    """What :meth:`summary` calls each score."""
    main_score: str

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The main results as text, ending with the methods paragraph."""
        shown = "auc" if "auc" in self.scores.index and pd.notna(self.scores.value["auc"]) else self.main_score
        word = self.words.get(shown, shown)
        parts = {
            f"On {len(self.predictions):,} scans, with 95% intervals:": {
                self.words.get(name, name): _interval(row.value, row) for name, row in self.scores.iterrows()
            },
            f"{word} by group:": {
                _group(row): _interval(row.value, row)
                for row in self.groups[self.groups.score == shown][:_MOST_GROUPS].itertuples()
            },
            f"{word} of other models, and this model's less theirs:": {
                row.rival: f"{row.other:.3f}  {_interval(row.difference, row, '+')}, p = {row.p:.2g}"
                for row in self.comparison[self.comparison.score == shown].itertuples()
            },
            "Mean corrected age gap in years:": {
                _group(row): _interval(row.value, row, "+")
                for row in self.age_gap[self.age_gap.score == "corrected_age_gap"][:_MOST_GROUPS].itertuples()
            },
        }
        blocks = [_block(title, rows) for title, rows in parts.items() if rows]
        return "\n\n".join([*blocks, *self.notes, textwrap.fill(f"Methods. {self.methods}", 100)])

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write each table that applies as CSV, with ``summary.txt`` and ``methods.txt``."""
        with new_folder(folder, overwrite=overwrite) as staging:
            for name in _TABLES:
                if len(table := getattr(self, name)):
                    write_table(table.reset_index() if name == "scores" else table, staging / f"{name}.csv")
            for name, text in (("summary", self.summary()), ("methods", self.methods)):
                (staging / f"{name}.txt").write_text(text + "\n", encoding="utf-8")


def _interval(value: float, row: pd.Series, sign: str = "") -> str:
    return "not defined" if pd.isna(value) else f"{value:{sign}.3f} ({row.lower:{sign}.3f} to {row.upper:{sign}.3f})"


def _group(row: pd.Series) -> str:
    return f"{row.by} {row.group.removeprefix(f'{row.by}, ')} (n = {row.scans:,})"


def _block(title: str, rows: Mapping[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join([title[0].upper() + title[1:], *(f"  {name:{width}}  {text}" for name, text in rows.items())])
