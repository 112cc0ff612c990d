"""The kinds of patient that a model found: which one a person resembles and where, and what they all look like."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import Run, as_run
from geosurf.models.subtypes import SubtypeMeans
from geosurf.models.trained import TrainedModel
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report.measures import Measure, region_means
from geosurf.report.page import Bars, Block, Image, Table, Text, percent
from geosurf.report.sources import RunLike
from geosurf.report.style import Picture
from geosurf.report.tasks.base import Output, Sections

LEAST_STABILITY = 0.6
"""Below this mean Jaccard index, a subtype is not found again reliably."""
_BOTH_SIDES = 2 / 3
"""A region differs on both sides if the lesser difference is at least this share of the greater."""
_NATURE = "A kind is a pattern in the scans, and no diagnosis. It can be one end of a range, as of severity or side."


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
    return measure.plot_differences(maps)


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
    caption = f"The model found these without being told them. {_NATURE}"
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
    best = int(np.where((found.numbers == output.argmax()) | (not is_patient), shares, -1).argmax())
    words = f"{found.titles[best]} ({percent(shares[best])})"
    if places := _places(model, scan, found.maps[best]):
        words += f", which differs most from the controls in: {places}"
    among = f"{found.labels[best]} patient" if best in found.split else "patient"
    sentence = f"Of the kinds of {among} that the model found, this scan is most like {words}."
    if not is_patient:
        sentence = f"This scan is more like the controls' than like any kind of patient. The nearest kind is {words}."
    blocks: list[Block] = [Text(sentence), Text(_NATURE, "note"), *_unstable(found, [best])]
    blocks.append(Bars({"Likeness to each kind, if this is a patient": pd.Series(shares, found.titles)}))
    if is_patient and places and not isinstance(model.net.surface, RegionSurface):
        measure = Measure.of(model)
        theirs = f"{found.titles[best]}, mean of {found.people[best]:,} people"
        maps = {"This person": measure.deviation(scan), theirs: found.maps[best, :, measure.channel]}
        figure = measure.plot_differences(maps, scan.simulated)
        blocks.append(Image(figure, f"{measure.caption} One person's map is far noisier than a mean."))
    return [sentence] * (is_patient and best in found.split), {"Kind of patient": blocks}


def _places(model: TrainedModel, cohort: Cohort, difference: NDArray[np.float32]) -> str:
    """The three regions in which a subtype's map [V, C] is furthest from 0, in SD of the training people."""
    if np.isnan(difference).any():
        return ""
    surface, channel = model.net.surface, Measure.of(model).channel
    scores = difference[:, channel] / model.net.normalisation.scale[:, channel].cpu().numpy()
    means, named = region_means(scores, surface, cohort.atlas), dict[str, str]()
    for region in means.abs().sort_values(ascending=False).index:
        side, _, place = region.partition("_")
        opposite = {"lh": f"rh_{place}", "rh": f"lh_{place}"}.get(side)
        if opposite not in named:
            both = opposite in means.index and means[opposite] * means[region] >= _BOTH_SIDES * means[region] ** 2
            named[region] = f"left and right {readable(place)}" if both else readable(region)
    return ", ".join(list(named.values())[:3])


def _unstable(found: SubtypeMeans, shown: list[int]) -> list[Block]:
    names = [found.titles[each] for each in shown if found.stability[each] < LEAST_STABILITY]
    caution = (
        f"Other samples of the training people give other kinds than {' and '.join(names)}, so read little into it."
    )
    return [Text(caution, "caution")] if names else []
