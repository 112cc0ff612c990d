"""The explanation space: fitted once to a reference cohort, saved, and applied to one patient at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import pandas as pd

from geosurf.analysis.features import Array
from geosurf.analysis.fitting import fit_space
from geosurf.analysis.lookup import Lookup
from geosurf.analysis.naming import with_earned_names
from geosurf.analysis.person import explain_person, measure, measure_each
from geosurf.analysis.records import Person, Records, as_records
from geosurf.analysis.reference import Reference, Scorer
from geosurf.analysis.result import PersonResult
from geosurf.analysis.sample import draw_sample
from geosurf.analysis.settings import Settings
from geosurf.analysis.store import FORMAT_VERSION, build, read_trees, write_tree
from geosurf.analysis.surfaces import own_surface
from geosurf.analysis.tables import UnexplainedError, write_reference
from geosurf.anatomy.surfaces import describe_surface, restore_surface
from geosurf.data.provenance import mismatches
from geosurf.errors import InputError, some
from geosurf.mesh.mesh import Mesh
from geosurf.progress import track
from geosurf.storage import PathLike, new_folder, open_store, write_manifest
from geosurf.tables.identity import find_people
from geosurf.tables.regions import kind_of


class ExplanationSpace:
    """W-scores of relevance and morphology as one space, with its groups, similar cases and findings in words.

    Every method takes :class:`Records`, or a cohort, table or file that needs no options to be read.

    Parameters
    ----------
    **settings
        The parameters of :class:`Settings`, such as ``control``, ``covariates``, ``threshold`` and ``n_clusters``.

    Attributes
    ----------
    reference_
        The results on the reference cohort.
    ids_
        The ids of ``reference_.people``, row for row.
    left_out_
        id, reason: those who are not in the reference.
    surface_
        The reference's mesh with its regions, unless that is the fsaverage cortex. New people are measured on it.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> patient = gs.simulate({"AD": 1}, order=2, seed=1).cohort
    >>> space.explain(patient).neighbours.shape
    (10, 5)
    """

    reference_: Reference
    ids_: pd.Index
    left_out_: pd.DataFrame
    surface_: Mesh | None = None
    _scorer: Scorer
    _provenance: Mapping[str, Any]
    _lookup: Lookup | None = None

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings(**settings)

    def fit(self, data: Any) -> Self:
        """Fit to a reference cohort, in which each person counts once, with their first scan."""
        records = as_records(data)
        origin = records.origin
        self.surface_ = own_surface(origin.cohort, getattr(origin.crossfit, "atlas_", None)) if origin else None
        records = records.on_surface(self.surface_, records.provenance)
        sample = draw_sample(records, self.settings)
        self.reference_, self._scorer = fit_space(records, sample, self.settings)
        self.ids_, self.left_out_ = pd.Index(sample.scans.id), sample.left_out
        self._provenance = records.provenance
        return self

    def check(self, data: Any) -> None:
        """Raise what :meth:`fit` would about the people and their covariates, before time goes into relevance."""
        draw_sample(as_records(data), self.settings)

    @property
    def kinds(self) -> list[str]:
        """The kinds of feature in use."""
        return list(dict.fromkeys(map(kind_of, self._fitted().features.names)))

    @property
    def covariates(self) -> list[str]:
        """What a new person's w-scores need besides their features."""
        return self._fitted().design.varying

    def transform(self, data: Any) -> pd.DataFrame:
        """The w-scores of every scan, by id and months. A missing value stays missing."""
        scorer, records = self._fitted(), self._comparable(data)
        scores = scorer.subspace.norms.w_scores(*measure(scorer, records))
        scans = pd.MultiIndex.from_frame(records.scans[["id", "months"]])
        return pd.DataFrame(scores, scans, scorer.features.names).loc[:, scorer.scored]

    def explain(self, data: Any, id: str | None = None) -> PersonResult:
        """Explain one person's latest scan. ``id`` says who, where ``data`` has several people.

        Someone who is in the reference, as their measures show whatever their id, is not their own similar case.
        """
        records = self._comparable(data)
        records = records if id is None else records.person(id)
        who, *others = records.ids
        if others:
            raise InputError(f"The data has several people ({some([who, *others])}). Say which with id=.")
        try:
            named = int(find_people([who], self.ids_)[0])
            return self._explain(next(records.people()), measure(self._fitted(), records), named)
        except InputError as error:
            raise InputError(f"{who}: {error}") from error

    def explain_all(self, data: Any) -> Iterator[PersonResult]:
        """Explain everyone in turn. Those who can't be explained are listed in one error after all the others.

        :func:`write_people` takes that error for a list of whom to leave out.
        """
        records = self._comparable(data)
        reasons = dict.fromkeys(records.unmeasured, "There is no scan with regional values and a time.")
        rows = find_people(records.ids, self.ids_).tolist()
        people = zip(records.people(), measure_each(self._fitted(), records), rows, strict=True)
        for person, measured, named in track(people, "Explaining", total=len(rows)):
            try:
                if isinstance(measured, InputError):
                    raise measured
                yield self._explain(person, measured, named)
            except InputError as error:
                reasons[person.scan["id"]] = str(error)
        if reasons:
            raise UnexplainedError(reasons)

    def save(self, folder: PathLike, *, overwrite: bool = False, crossfit: Any = None) -> None:
        """Write a folder, which is as private as the cohort.

        ``crossfit`` is the ``CrossFit`` that gave the relevance. It is kept in ``crossfit/``, for new patients.
        """
        with new_folder(folder, overwrite=overwrite) as staging:
            self.write_into(staging, crossfit)

    def write_into(self, folder: Path, crossfit: Any = None) -> None:
        """The files of :meth:`save`, in a folder that exists."""
        parts = {
            "settings": asdict(self.settings),
            "scorer": self._fitted(),
            "reference": self.reference_,
            "ids": self.ids_.to_frame(index=False),
            "left_out": self.left_out_,
            "provenance": dict(self._provenance),
            "surface": self.surface_ and describe_surface(self.surface_),
        }
        (folder / "parts").mkdir(exist_ok=True)
        content = {name: write_tree(part, folder / "parts", name) for name, part in parts.items()}
        write_manifest(folder, "analysis", FORMAT_VERSION, content)
        write_reference(folder / "tables", self.reference_, self.ids_, self.left_out_)
        if crossfit is not None:
            crossfit.save(folder / "crossfit", overwrite=True)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """What :meth:`save` or ``geosurf analyze`` wrote."""
        with open_store(folder, "analysis", FORMAT_VERSION) as content:
            parts = read_trees(content, Path(folder) / "parts")
            space = cls(**parts["settings"])
            space.reference_ = with_earned_names(build(Reference, parts["reference"]))
            space._scorer = build(Scorer, parts["scorer"])
            space.ids_, space.left_out_ = pd.Index(parts["ids"].id), parts["left_out"]
            space._provenance = parts.get("provenance", {})
            if surface := parts.get("surface"):
                space.surface_ = restore_surface(surface[0], surface[1].__getitem__)
        return space

    def _comparable(self, data: Any) -> Records:
        """``data`` as records, unless their maps were prepared otherwise than the reference's."""
        self._fitted()
        records = as_records(data).on_surface(self.surface_, self._provenance)
        if problems := mismatches(self._provenance, records.provenance):
            raise InputError(
                "These maps were not prepared like those of the analysis's reference cohort, so its norms don't hold "
                f"for them. As for a model: {InputError.listing(problems)}"
            )
        return records

    def _explain(self, person: Person, measured: tuple[Array, Array], named: int) -> PersonResult:
        """``named`` is the reference's row with this person's id, or −1."""
        if self._lookup is None or self._lookup.reference is not self.reference_:
            self._lookup = Lookup(self.reference_, self._fitted())
        return explain_person(self._lookup, person, measured, named, self.settings.neighbours)

    def _fitted(self) -> Scorer:
        if not hasattr(self, "_scorer"):
            raise InputError("This ExplanationSpace is not fitted. Call fit, or load a saved one.")
        return self._scorer
