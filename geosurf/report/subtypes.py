"""The kinds of patient that a model found: which one a person resembles and where, and what they all look like."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.regions import region_sums
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import Run, as_run
from geosurf.models.subtypes import SubtypeMeans
from geosurf.models.trained import TrainedModel
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report.measures import Measure
from geosurf.report.page import Bars, Block, Image, Table, Text, percent
from geosurf.report.sources import RunLike
from geosurf.report.style import LOW_IS_RED, Picture
from geosurf.report.surface import plot_surfaces
from geosurf.report.tasks.base import Output, Sections

LEAST_STABILITY = 0.6
"""Below this mean Jaccard index, a subtype is not found again reliably."""


def plot_subtypes(run: RunLike, feature: str | None = None) -> Picture:
    """Each subtype's mean map minus the controls'.

    Parameters
    ----------
    run
        A run's folder, its ``model/`` part, or a fitted classifier, whose head finds subtypes.
    feature
        The map that is drawn, in its own units; by default thickness, or else the first.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> figure = gs.report.plot_subtypes(gs.SurfaceClassifier().fit(cohort, "diagnosis"))
    """
    model = as_run(run).model
    found, measure = model.require_subtypes(), Measure.of(model, feature)
    maps = {
        f"{name}, mean of {people:,} people": each[:, measure.channel]
        for name, people, each in zip(found.titles, found.people, found.maps, strict=True)
        if not np.isnan(each).any()
    }
    if not maps:
        raise InputError(f"A subtype has a map only if its class and the controls have {FEWEST_PEOPLE} people each.")
    return _differences(model, maps, measure)


def cohort_sections(model: TrainedModel, cohort: Cohort) -> Sections:
    if (found := model.subtypes) is None:
        return {}
    if not found.split:
        return {
            "Subtypes": [Text("The model looked for kinds of patient within each class. None stood out from chance.")]
        }
    stability = [f"{value:.2f}" if row in found.split else "–" for row, value in enumerate(found.stability)]
    table = {"Subtype": found.titles, "Training people": found.people, "Stability": stability}
    table["Differs most from the controls in"] = [_places(model, cohort, each) for each in found.maps]
    caption = "The model found these without being told them. They describe the scans, and are no diagnoses."
    blocks: list[Block] = [Table(pd.DataFrame(table), caption), *_unstable(found, found.split)]
    if not isinstance(model.net.surface, RegionSurface):
        blocks.append(Image(plot_subtypes(Run(model)), Measure.of(model).caption))
    return {"Subtypes": blocks}


def person_sections(model: TrainedModel, scan: Cohort, output: Output) -> tuple[list[str], Sections]:
    """A key fact, if the person is predicted to be of a class with several subtypes, and the section."""
    if (found := model.subtypes) is None or not found.split:
        return [], {}
    shares = model.subtype_shares(scan)[0]
    is_patient = bool(output.argmax() > 0)
    best = int(np.where((found.numbers == output.argmax()) | ~is_patient, shares, -1).argmax())
    words = f"{found.titles[best]} ({percent(shares[best])})"
    if places := _places(model, scan, found.maps[best]):
        words += f", which differs most from the controls in: {places}"
    sentence = f"Of the kinds of patient that the model found, this scan is most like {words}."
    if not is_patient:
        sentence = f"This scan is more like the controls' than like any kind of patient. The nearest kind is {words}."
    blocks: list[Block] = [Text(sentence), *_unstable(found, [best])]
    blocks.append(Bars({"Likeness to each kind, if this is a patient": pd.Series(shares, found.titles)}))
    if is_patient and places and not isinstance(model.net.surface, RegionSurface):
        measure = Measure.of(model)
        own = model.read(scan, [0])[0, :, measure.channel].numpy() - measure.usual
        theirs = f"{found.titles[best]}, mean of {found.people[best]:,} people"
        figure = _differences(model, {"This person": own, theirs: found.maps[best, :, measure.channel]}, measure)
        blocks.append(Image(figure, f"{measure.caption} One person's map is far noisier than a mean."))
    return [sentence] * (is_patient and best in found.split), {"Kind of patient": blocks}


def _differences(model: TrainedModel, maps: dict[str, NDArray[np.float32]], measure: Measure) -> Picture:
    figure = plot_surfaces(maps, model.net.surface, units=measure.difference, signed=True, cmap=LOW_IS_RED)
    return figure.marked(model.simulated)


def _places(model: TrainedModel, cohort: Cohort, difference: NDArray[np.float32]) -> str:
    """The three regions in which a subtype's map [V, C] is furthest from 0, in SD of the training people."""
    if np.isnan(difference).any():
        return ""
    surface, channel = model.net.surface, Measure.of(model).channel
    scores = difference[:, channel] / model.net.normalisation.scale[:, channel].cpu().numpy()
    sums = region_sums(scores[None] * surface.vertex_areas, surface, cohort.atlas)
    return ", ".join(pd.Series(sums.sums[0] / sums.sizes, list(map(readable, sums.names))).abs().nlargest(3).index)


def _unstable(found: SubtypeMeans, shown: list[int]) -> list[Block]:
    names = [found.titles[each] for each in shown if found.stability[each] < LEAST_STABILITY]
    caution = (
        f"Other samples of the training people give other kinds than {' and '.join(names)}, so read little into it."
    )
    return [Text(caution, "caution")] if names else []
