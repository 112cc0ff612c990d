"""People, their visits and their maps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.surfaces import same_triangles
from geosurf.data import arrays, likeness, stacking, store
from geosurf.data.contents import ScanArray
from geosurf.data.correspondence import check_against
from geosurf.data.labels import LabelMap
from geosurf.data.orders import MapsAtOrder, with_source_orders
from geosurf.data.provenance import Provenance
from geosurf.data.regional import as_maps
from geosurf.data.shapes import ShapeMaps, ShapeSettings, in_blocks, intrinsic_maps, reference_shape
from geosurf.data.summary import summarise
from geosurf.errors import InputError
from geosurf.io.columns import require_column
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike, new_folder
from geosurf.tables.identity import Identity, from_table, with_family
from geosurf.tables.joins import column_in_order

_BLOCK_BYTES = 2**25


class Cohort:
    """Scans on one surface: a table with a row for each, and their maps.

    Make one with :meth:`from_files`, :meth:`from_array` or :meth:`open`. Indexing gives a cohort of those rows, and
    copies no maps. The parameters are also its attributes, but for the maps, which :meth:`read` gives.

    Parameters
    ----------
    table
        A row per scan.
    maps
        [scans, V, C] in the features' own units, such as mm. They may stay on disk.
    features
        The names of the C channels, such as ``thickness``.
    surface
        The mesh, with V vertices.
    id, visit
        The columns that name the person and, where someone has several scans, the visit. They are kept as ``id_column``
        and ``visit_column``.
    regions
        Regional measures with a row per scan, in columns such as ``volume:lh_hippocampus`` (mm³).
    simulated
        Whether the people are simulated, which all results then say.
    follow_up
        A row per visit, with or without a scan.
    atlas
        The user's own regions.
    provenance, notes
        How the maps were read and smoothed, and whom preparing skipped or flagged.
    shapes
        [scans, V, 3] people's own meshes, where the maps are measured from those.
    labels
        Label maps by name, such as lesion masks, which a segmenter learns and no model takes as input.
    anonymous
        Whether the ids only count the rows of an array, and so name nobody.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 6, "AD": 4}, order=2).cohort
    >>> patients = cohort[cohort.column("diagnosis") == "AD"]
    >>> patients.read().shape, patients.features
    ((4, 324, 1), ('thickness',))
    """

    def __init__(
        self,
        table: pd.DataFrame,
        maps: ScanArray,
        features: Sequence[str],
        surface: Mesh,
        *,
        id: str,
        visit: str | None = None,
        regions: pd.DataFrame | None = None,
        simulated: bool = False,
        follow_up: pd.DataFrame | None = None,
        atlas: Atlas | None = None,
        provenance: Provenance | None = None,
        notes: Mapping[str, list[str]] | None = None,
        shapes: ScanArray | None = None,
        labels: Mapping[str, LabelMap] | None = None,
        anonymous: bool = False,
    ) -> None:
        self.table = table.reset_index(drop=True)
        self.features, self.surface, self.simulated = tuple(features), surface, simulated
        self.id_column, self.visit_column = id, visit
        self.regions = pd.DataFrame(index=self.table.index) if regions is None else regions.reset_index(drop=True)
        self.follow_up, self.atlas, self.notes = follow_up, atlas, dict(notes or {})
        self.labels = dict(labels or {})
        self.provenance: dict[str, Any] = dict(provenance or {"route": "array", "features": {}})
        self._maps, self._shapes, self._rows = maps, shapes, np.arange(len(table))
        self._sketches = likeness.Sketches(len(table))
        self.anonymous = anonymous

    @classmethod
    def from_files(cls, table: PathLike | pd.DataFrame, **options: Any) -> "Cohort":
        """Read a table of people, and their maps or shapes. This is ``geosurf prepare``. One error lists all problems.

        Give one of ``maps``, ``subjects_dir``, ``bids`` and ``meshes``. With none, the cohort is of the tables'
        regional measures. In a path, ``{id}``, ``{visit}`` and ``{any column}`` stand for the row's values, ``{hemi}``
        for lh or rh, ``{H}`` for L or R, and ``{side}`` for left or right.

        Parameters
        ----------
        table
            A CSV, TSV or xlsx file, or a DataFrame, with a row for each person or scan.
        maps
            A path for each feature, such as ``{"thickness": "maps/{id}_{hemi}.mgh"}``. Without ``{id}`` it is a stack.
        sphere, stack_order, smoothed, vertex_order
            For ``maps``: the sphere that they lie on, registered to fsaverage; the ids of a stack, in order; the files'
            own smoothing, as a FWHM in mm; and ``"nested"`` if maps below fsaverage5 are its first vertices.
        subjects_dir, folder
            FreeSurfer's or FastSurfer's folder of subjects, which are found by id or named as ``"{id}_T1"``.
        bids
            fMRIPrep's or sMRIPrep's derivatives.
        features, native
            The measures to read; and whether to resample native maps even where there are others.
        meshes, keep_size
            People's own shapes, whose vertices correspond: ``"shapes/{id}.ply"``, or such a path for each structure by
            name. The maps are ``displacement`` (outward from the mean shape) and, if open, ``expansion`` (the log
            ratio of areas), or those in ``features``. ``keep_size=False`` scales everyone to one size.
        hemisphere
            lh or rh, for one alone.
        surface, inflated, structure
            The maps' own template, on which they stay, as a path such as ``"tpl/{H}.surf.gii"`` or a :class:`Mesh`; its
            mesh for figures; and what reports call it. By default maps are brought to fsaverage.
        mask
            The vertices that carry data, as a .label file or a map. Maps may leave the others out.
        id, visit, family
            The key columns, by default found by their names.
        tables, visits
            More tables to join by id, such as those of aparcstats2table; and a table of follow-up visits.
        columns, where
            New columns from expressions, as ``{"impaired": "CDR > 0"}``, or the column of a role or a measure; and the
            condition for a row to be used, as ``"Age > 60"``.
        stats, parcellation, atlas
            Each scan's folder of .stats files; dk or dkt; and your own regions, as ``"{hemi}.mine.annot"``.
        labels
            For a segmenter, a path for each label map, such as ``{"lesion": "masks/{id}_{hemi}.label"}``: .label,
            .annot, label GIFTI or a mask. A control without a file has no lesion.
        order
            Of the icosphere; by default the files' own, up to 6.
        fwhm, smoother
            The smoothing to reach, in mm; by ``freesurfer``, the default on fsaverage, or by ``heat``.
        template_check, smoothing_check
            False accepts maps that look reordered or swapped; or classes that seem to be smoothed differently.
        skip_failed
            True leaves out the scans with problems.
        out, overwrite
            A folder to keep the cohort in, which also lets an interrupted call resume; and whether to replace one.
        jobs, progress
            The number of processes, and whether to show a bar.

        Returns
        -------
        Cohort
            With maps [scans, V, features] in the files' own units.

        Examples
        --------
        >>> import geosurf as gs
        >>> _ = gs.simulate({"CN": 3, "AD": 2}).write("study")
        >>> gs.Cohort.from_files("study/participants.csv", subjects_dir="study/subjects", order=3).shape
        (5, 1284, 1)
        """
        from geosurf.data.preparation.options import Options
        from geosurf.data.preparation.pipeline import prepare

        return prepare(cls, table, Options(**options))

    @classmethod
    def from_subject(
        cls,
        folder: PathLike,
        like: Provenance,
        *,
        features: Sequence[str] | None = None,
        order: int | None = None,
        fwhm: float | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> "Cohort":
        """Read one person's FreeSurfer folder as a cohort's scans were read.

        Parameters
        ----------
        folder
            The subject's folder, which holds ``surf/``.
        like
            That cohort's ``provenance``, or a model's.
        features, order
            The measures and the icosphere's order, if not that cohort's.
        fwhm
            That cohort's smoothing in mm, where it is not known.
        values
            The person's row of the table, as in ``{"age": 72}``.

        Returns
        -------
        Cohort
            Of one scan.
        """
        from geosurf.data.preparation.subject import prepare_subject

        return prepare_subject(cls, folder, like, features=features, order=order, fwhm=fwhm, values=values)

    @classmethod
    def from_array(
        cls,
        X: ArrayLike,
        groups: ArrayLike | None = None,
        surface: Mesh | None = None,
        features: Sequence[str] | None = None,
        *,
        smoothing_check: bool = True,
    ) -> "Cohort":
        """Make a cohort of an array, which is left unchanged.

        Parameters
        ----------
        X
            [scans, V] or [scans, V, C].
        groups
            [scans] each row's person; by default every row is another one.
        surface
            The mesh, unless it is both hemispheres of fsaverage5, 6 or 7.
        features
            The names of the channels.
        smoothing_check
            False lets classes that seem to have been smoothed differently be trained on.

        Examples
        --------
        >>> import numpy as np
        >>> import geosurf as gs
        >>> gs.Cohort.from_array(np.ones((3, 20484)), features=["myelin"]).shape
        (3, 20484, 1)
        """
        return cls(**arrays.read_array(X, groups, surface, features, smoothing_check), anonymous=groups is None)

    @staticmethod
    def concat(cohorts: "Sequence[Cohort] | Mapping[str, Cohort]") -> "Cohort":
        """The scans of several cohorts as one, copying no maps.

        Parameters
        ----------
        cohorts
            On one surface, with the same features, prepared alike. In a list, an id may recur only for another visit
            of the same person. Studies that number their people alike are given by name, as in
            ``{"oslo": first, "lima": second}``: ids then read ``oslo:007``, and a column ``study`` holds the name.

        Returns
        -------
        Cohort
            With the first cohort's names for its columns, and empty cells where a cohort lacks one.

        Examples
        --------
        >>> import geosurf as gs
        >>> first, second = (gs.simulate({"CN": 8}, order=2, seed=seed).cohort for seed in (0, 1))
        >>> len(gs.Cohort.concat({"oslo": first, "lima": second}))
        16
        """
        listed = list(cohorts.values()) if isinstance(cohorts, Mapping) else cohorts
        if isinstance(listed, Cohort) or not listed or not all(isinstance(each, Cohort) for each in listed):
            raise InputError("concat takes a list of cohorts, as in Cohort.concat([first, second]), or a dict of them.")
        return stacking.concatenate(listed, list(cohorts) if isinstance(cohorts, Mapping) else [None] * len(listed))

    @classmethod
    def open(cls, folder: PathLike) -> "Cohort":
        """The cohort that ``geosurf prepare`` or :meth:`save` wrote. Its maps stay on disk."""
        return cls(**store.read_folder(folder))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write this cohort's rows as a folder."""
        with new_folder(folder, overwrite=overwrite) as staging:
            store.write_maps(staging, self.shape, self.blocks())
            if self._shapes is not None:
                store.write_shapes(staging, (*self.shape[:2], 3), in_blocks(self._shapes, self._rows, self.shape[1]))
            store.write_description(staging, self)

    def summary(self) -> str:
        """Who was loaded and who was not, class counts, and outliers."""
        return summarise(self)

    def __repr__(self) -> str:
        origin = "simulated " if self.simulated else ""
        return f"Cohort({origin}scans: {len(self):,}; {', '.join(self.features)} on {self.surface})"

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.surface.n_vertices, len(self.features)

    @property
    def ids(self) -> NDArray[np.str_]:
        """[scans] each row's person."""
        return self.table[self.id_column].to_numpy(dtype=str)

    @property
    def keys(self) -> pd.DataFrame:
        """The id column and, where there is one, the visit column."""
        return self.table[[name for name in (self.id_column, self.visit_column) if name]]

    def column(self, name: str) -> pd.Series:
        """The table's column ``name``, in any letter case, or the one with that role (see ``io.find_column``)."""
        return self.table[require_column(self.table, name, "The cohort")]

    def assign(self, **columns: Any) -> "Cohort":
        """A cohort with new or replaced columns in its table, copying no maps.

        Parameters
        ----------
        **columns
            As for :meth:`pandas.DataFrame.assign`: one value, a value for each scan, or a function of the table.
            A dict, or a Series whose index holds ids, is matched by id.

        Examples
        --------
        >>> import geosurf as gs
        >>> cohort = gs.simulate({"CN": 8}, order=2).cohort
        >>> cohort.assign(old=lambda table: table.age > 75).column("old").shape
        (8,)
        """
        table = self.table
        for name, given in columns.items():
            table = table.assign(**{name: column_in_order(name, given(table) if callable(given) else given, self.ids)})
        follow_up, id = self.follow_up, self.id_column
        if id in columns:
            if table[id].isna().any():
                raise InputError(f"{id} identifies people, so it needs a value in every row.")
            table[id] = table[id].astype(str).astype(object)
            if follow_up is not None:
                follow_up = follow_up.assign(**{id: follow_up[id].map(dict(zip(self.ids, table[id], strict=True)))})
        return self._with(table=table, follow_up=follow_up, anonymous=self.anonymous and id not in columns)

    def with_labels(self, name: str, labels: ArrayLike, names: Sequence[str] | None = None) -> "Cohort":
        """A cohort with a new or replaced label map, copying no maps.

        Parameters
        ----------
        name
            By which ``SurfaceSegmenter.fit`` and ``--target`` find it.
        labels
            [scans, V] whole numbers from 0, or a mask; −1 where a vertex is unlabelled.
        names
            What the numbers stand for. For lesions, the first is ``background``.

        Examples
        --------
        >>> import geosurf as gs
        >>> cohort = gs.simulate({"CN": 8}, order=2).cohort
        >>> cohort.with_labels("thin", cohort.read()[..., 0] < 2).labels["thin"].names
        (0, 1)
        """
        return self._with(labels={**self.labels, name: LabelMap.of(labels, self.surface, len(self), names)})

    def with_family(self, column: str) -> "Cohort":
        """This cohort, in which the scans that share a value of ``column`` stay together in every split."""
        return self._with(table=with_family(self.table, column))

    def identity(self, *, maps: bool = True) -> Identity:
        """Which scans are one person's, and which no split may part, by the table and by the likeness of the ``maps``.

        Returns
        -------
        Identity
            ``persons`` and ``groups``, each [scans], and the ``reasons`` for joining scans with different ids.
        """
        named = from_table(self.table, self.id_column)
        return self._sketches.join_alike(named, self._rows, self._sketch) if maps and len(self) > 1 else named

    @property
    def folder(self) -> Path | None:
        """Where the maps are stored, if this cohort, or the one that it was taken from, was opened from a folder."""
        return self._maps.path.parent if isinstance(self._maps, store.StoredMaps) else None

    def sketches(self) -> NDArray[np.float32]:
        """[scans, places, C] each scan's values at a few hundred places, by which it is recognised."""
        return self._sketches.of(self._rows, self._sketch)

    def _sketch(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Of these ``rows`` of the maps that this cohort shares with the one that it was taken from."""
        if self._shapes is None:
            return likeness.sketch(self._with(_rows=rows).blocks(), self.surface)
        shapes = in_blocks(self._shapes, rows, self.shape[1])
        return likeness.sketch((intrinsic_maps(each, self.surface, self.features) for each in shapes), self.surface)

    def read(self, rows: Any = slice(None)) -> NDArray[np.float32]:
        """[rows, V, C] the maps of some rows, in memory."""
        picked = self._rows[rows]
        return self._maps[picked] if np.ndim(picked) else self._maps[np.array([picked])][0]

    def blocks(self) -> Iterator[NDArray[np.float32]]:
        """All the maps in order, some tens of megabytes at a time."""
        step = max(1, _BLOCK_BYTES // (4 * self.shape[1] * self.shape[2]))
        return (self.read(slice(start, start + step)) for start in range(0, len(self), step))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.read(), dtype)

    def __getitem__(self, rows: Any) -> "Cohort":
        # scikit-learn selects rows as X[rows, ...].
        picked = np.atleast_1d(np.arange(len(self))[rows])
        table, regions = (frame.iloc[picked].reset_index(drop=True) for frame in (self.table, self.regions))
        follow_up = self.follow_up
        if follow_up is not None:
            follow_up = follow_up[follow_up[self.id_column].isin(table[self.id_column])].reset_index(drop=True)
        labels = {name: each[picked] for name, each in self.labels.items()}
        return self._with(
            _rows=self._rows[picked], table=table, regions=regions, follow_up=follow_up, notes={}, labels=labels
        )

    def at_order(self, order: int) -> "Cohort":
        """This cohort on ``Cortex(order)``, with the values that preparing at that order gives. Made when read."""
        if not isinstance(self.surface, Cortex):
            raise InputError(f"Only a cohort on the cortex has orders; this one is on {self.surface}.")
        current, surface = self.surface.order, cortex(order)
        if order == current:
            return self
        features = with_source_orders(self.provenance["features"], self.features, current, order)
        return self._with(
            _maps=MapsAtOrder(self._maps, [min(each["source_order"], current) for each in features.values()], order),
            _sketches=likeness.Sketches(self._sketches.count),
            surface=surface,
            provenance={**self.provenance, "features": features},
            atlas=self.atlas and self.atlas.at_order(order),
            labels={name: each.at_order(self.surface, order) for name, each in self.labels.items()},
        )

    def on_regions(self, surface: RegionSurface) -> "Cohort":
        """This cohort with those of its regional measures as its maps that a model or norms of a table take."""
        if same_triangles(surface, self.surface):
            return self
        return self._with(
            _maps=as_maps(self.regions, surface, self.ids.tolist()),
            _shapes=None,
            _rows=np.arange(len(self)),
            _sketches=likeness.Sketches(len(self)),
            surface=surface,
            features=surface.kinds,
            atlas=None,
            labels={},
            provenance={"route": "table", "features": {}},
        )

    @property
    def has_shapes(self) -> bool:
        """Whether each scan has a mesh of its own, from which its maps are measured."""
        return self._shapes is not None

    def read_shapes(self, rows: Any = slice(None)) -> NDArray[np.float64]:
        """[rows, V, 3] the coordinates of some rows' own meshes, as their files have them."""
        if self._shapes is None:
            raise InputError("This cohort has maps, but no meshes of its own. Prepare one with --mesh (meshes=).")
        return self._shapes[np.atleast_1d(self._rows[rows])]

    def aligned(self, rows: Any = slice(None)) -> "Cohort":
        """This cohort with its shapes measured against the mean of ``rows``. One without shapes is left as it is."""
        if self._shapes is None:
            return self
        found = reference_shape(self._shapes, self._rows[rows], self.surface, ShapeSettings.of(self.provenance))
        return self._measured(*found, self.features)

    def aligned_to(self, reference: Mesh, like: Provenance, features: Sequence[str]) -> "Cohort":
        """This cohort with its shapes measured against ``reference``, as those with the provenance ``like`` were.

        Shapes that don't correspond to it are refused. Where either side has no shapes, the cohort is left as it is.
        """
        if self._shapes is None or "shapes" not in like or self.surface is reference:
            return self
        settings = replace(ShapeSettings.of(like), checked=ShapeSettings.of(self.provenance).checked)
        check_against(reference, settings, self._shapes, self._rows, self.surface, self.ids.tolist())
        return self._measured(reference, settings, features)

    def _measured(self, reference: Mesh, settings: ShapeSettings, features: Sequence[str]) -> "Cohort":
        assert self._shapes is not None
        count = self._sketches.count
        return self._with(
            _maps=ShapeMaps(self._shapes, count, reference, features, settings),
            _sketches=self._sketches if tuple(features) == self.features else likeness.Sketches(count),
            surface=reference,
            atlas=self.atlas or reference.atlas,
            features=tuple(features),
            provenance={**self.provenance, "shapes": settings.stored()},
        )

    def _with(self, **changes: Any) -> "Cohort":
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed
