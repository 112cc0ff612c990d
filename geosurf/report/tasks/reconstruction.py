"""The reports of an encoder, which predicts no target: how well it fills in hidden patches, and where it does not."""

import numpy as np
import torch
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.models.run import Run
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report import held_out
from geosurf.report.measures import Measure
from geosurf.report.page import Block, Image, Text, omitted
from geosurf.report.sampling import evenly_spaced, hides_each_person
from geosurf.report.style import LOW_IS_RED
from geosurf.report.surface import plot_surface
from geosurf.report.tasks.base import FEWEST_ALIKE, Sections, TaskPages, pages_of
from geosurf.tasks.reconstruction import Reconstruction

_NO_TARGET = (
    "This is an encoder: it was trained without labels, to fill in hidden parts of the maps. It makes no diagnosis. "
    "Train a model from it with `geosurf train --init`."
)


@pages_of(Reconstruction)
class EncoderPages(TaskPages):
    def own_person_sections(self, run: Run, scan: Cohort) -> Sections:
        (error, variance), others = self.model.predict(scan)[0], held_out.of_others(scan, run, None)
        first: list[Block] = [Text(f"Hidden parts filled in: {1 - error / variance:.0%} of their variance", "headline")]
        if others is None or len(others) < FEWEST_ALIKE:
            first.append(omitted(f"How usual that is needs {FEWEST_ALIKE} held-out people, from `geosurf train`."))
        else:
            worse = int((others.outputs[:, 0] >= error).sum())
            rank = f"Of {len(others):,} people whom the encoder had not seen, {worse:,} had as large an error."
            first.append(
                Text(f"{rank} A large one points to an unusual or a faulty scan.", heading="How usual that is")
            )
        (own, filled), measure = (maps[0] for maps in self._filled(scan)), Measure.of(self.model)
        maps = {
            "This person": own,
            "Filled in from the other half of the patches": filled,
            "The difference": own - filled,
        }
        units = f"{measure.name}, in standard deviations from the training people"
        figure = plot_surface(maps, self.model.net.surface, units=units, signed=True, cmap=LOW_IS_RED)
        caption = f"Red is {measure.low}. The difference is what the encoder did not expect."
        return {"Result": [*first, Text(_NO_TARGET, "note")], "Where the scan is unexpected": [Image(figure, caption)]}

    def own_cohort_sections(self, run: Run, cohort: Cohort) -> Sections:
        summary: list[Block] = [omitted("A score needs people who are known not to have been in training.")]
        if trial := held_out.from_cohort(run, cohort) or held_out.from_training(run):
            value, lower, upper = trial.main_score(self.task)
            summary = [
                Text(f"Hidden parts filled in: {value:.0%} of their variance", "headline"),
                Text(
                    f"95% interval {lower:.0%} to {upper:.0%}, on {trial.firsts.sum():,} people whom the encoder had "
                    "not seen. Filling in the average person's values would give 0%."
                ),
            ]
        summary.append(Text(_NO_TARGET, "note"))
        if not hides_each_person(cohort):
            return {"Summary": summary, "Where it fills in worst": [omitted(f"This needs {FEWEST_PEOPLE} people.")]}
        own, filled = self._filled(cohort[evenly_spaced(np.arange(len(cohort)))])
        units = f"error in {Measure.of(self.model).name}, in standard deviations"
        figure = plot_surface(np.sqrt(np.square(own - filled).mean(axis=0)), self.model.net.surface, units=units)
        where = Image(figure, f"The typical error over {len(own):,} scans, which may include training scans.")
        return {"Summary": summary, "Where it fills in worst": [where]}

    @torch.no_grad()
    def _filled(self, scans: Cohort) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """[scans, V] twice: the normalised maps of the shown feature, and what the encoder fills in for them."""
        net, channel = self.model.net.eval(), Measure.of(self.model).channel
        pairs = [self.task.filled(net, batch) for batch in self.model.batches(scans)]
        own, filled = (torch.cat(each)[..., channel].cpu().numpy() for each in zip(*pairs, strict=True))
        return own, filled
