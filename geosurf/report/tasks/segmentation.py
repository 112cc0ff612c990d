"""The reports of a segmenter: a person's regions or suspected lesions, and how well they are found in a cohort."""

from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.hierarchy import readable
from geosurf.attribution.cohort import explain_cohort
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.models.run import Run
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.report.page import Block, Image, Table, Text, interval, omitted, percent
from geosurf.report.sampling import MOST_SCANS, hides_each_person
from geosurf.report.style import capitalised
from geosurf.report.surface import plot_surface
from geosurf.report.tasks.base import FEWEST_ALIKE, HOW_SURE, Sections, TaskPages, pages_of
from geosurf.tasks.base import Predicted, Values
from geosurf.tasks.lesions import Lesions
from geosurf.tasks.segmentation import Segmentation

_NO_RECORD = f"This needs a whole run folder from `geosurf train`, with at least {FEWEST_ALIKE} held-out scans."
_MOST_ROWS = 10


@pages_of(Segmentation)
class SegmentationPages(TaskPages):
    meanings = (
        "Dice is the overlap of a label with the true one, from 0 to 1. The rival gives everyone the same labels."
    )
    leading: ClassVar[tuple[str, ...]] = ("dice",)
    """The scores on the cohort's first screen."""

    def own_person_sections(self, run: Run, scan: Cohort) -> Sections:
        (label, confidence), surface = self.model.predict(scan)[0].T, self.model.net.surface
        vertices = pd.DataFrame({"label": label, "area": surface.vertex_areas, "confidence": confidence})[label >= 0]
        regions = vertices.groupby("label").agg({"area": "sum", "confidence": "mean"})
        rows = {
            "Label": [self.task.names[int(number)] for number in regions.index],
            "Area on the template (mm²)": regions["area"].map("{:,.0f}".format).tolist(),
            "Mean confidence": regions["confidence"].map(percent).tolist(),
        }
        doubt = np.where(surface.mask, 1 - confidence, np.nan)
        figure = plot_surface(doubt, surface, outlines=label.astype(int), limits=(0, 0.6), units="1 − confidence")
        return {
            "Prediction": [
                Text(
                    f"{len(regions)} of the {len(self.task.names)} labels of {self.task.name} were placed", "headline"
                ),
                self._sureness(run),
                Image(figure, "The borders of the predicted labels. Colour shows where the model is in doubt."),
            ],
            "Labels": [Table(pd.DataFrame(rows), "A label that both hemispheres have counts once.")],
        }

    def own_cohort_sections(self, run: Run, cohort: Cohort) -> Sections:
        from geosurf.evaluation.evaluate import evaluate

        try:
            result = evaluate(run, cohort)
        except InputError as error:
            own = omitted(_NO_RECORD) if run.predictions is None else Text(self.record(run.predictions), "headline")
            return {"Summary": [own], "Held-out performance": [omitted(str(error))]}
        scores = {"This model": [interval(*row) for row in result.scores.to_numpy()]}
        for rival, rows in result.comparison.groupby("rival", sort=False):
            scores[rival] = [interval(value, np.nan, np.nan) for value in rows["other"]]
        table = pd.DataFrame({"Score": [self.task.score_names[name] for name in result.scores.index], **scores})
        caption = f"On {len(result.predictions):,} scans of people whom the model had not seen, with 95% intervals."
        unseen = cohort[np.flatnonzero(self.task.known(self.task.read(cohort)) & ~run.saw(cohort))[:MOST_SCANS]]
        errors: list[Block] = [omitted(f"This needs {FEWEST_PEOPLE} people whom the model has not seen.")]
        if hides_each_person(unseen):
            errors = self.errors(self.task.read(unseen), self.model.predict(unseen))
        first, *others = (
            f"{capitalised(self.task.score_names[name])}: {interval(*row)}"
            for name, row in result.scores.loc[list(self.leading)].iterrows()
        )
        return {
            "Summary": [Text(first, "headline"), Text(" ".join([*(f"{each}." for each in others), caption]))],
            "Held-out performance": [
                Table(table, f"{caption} {self.meanings}"),
                *(Text(n, "caution") for n in result.notes),
            ],
            "Where it errs": errors,
        }

    @property
    def own_cautions(self) -> list[str]:
        return ["Borders are least sure where anatomy is unusual, or the scan is unlike those of the training."]

    def record(self, held_out: pd.DataFrame) -> str:
        """Some held-out scans in a sentence."""
        return f"In {len(held_out):,} held-out scans, Dice with the true labels was {held_out.dice.mean():.2f}."

    def errors(self, values: Values, predicted: Predicted) -> list[Block]:
        labelled = (values >= 0).sum(axis=0)
        wrong = ((predicted[..., 0] != values) & (values >= 0)).sum(axis=0)
        shares = np.where(labelled >= FEWEST_PEOPLE, wrong / labelled.clip(1), np.nan)
        dice = pd.DataFrame(self.task.tally(values, predicted)[1], columns=self.task.names)
        hardest = dice.where(dice >= 0).mean().nsmallest(_MOST_ROWS)
        return [
            Image(
                plot_surface(shares, self.model.net.surface, units="share of scans"),
                "How often a vertex is mislabelled.",
            ),
            Table(pd.DataFrame({"Label": hardest.index, "Dice": hardest.map("{:.2f}".format)}), "The hardest labels."),
        ]

    def example(self, values: Values, predicted: Predicted) -> int:
        """The scan with the median Dice, of those that have one."""
        dice = pd.Series(self.task.scan_scores(values, predicted)["dice"]).dropna().sort_values()
        return int(dice.index[len(dice) // 2]) if len(dice) else 0

    def _sureness(self, run: Run) -> Text:
        if run.predictions is None or len(run.predictions) < FEWEST_ALIKE:
            return Text(_NO_RECORD, "omitted", HOW_SURE)
        return Text(
            f"{self.record(run.predictions)} That is for the model as a whole, not for this person.", heading=HOW_SURE
        )


@pages_of(Lesions)
class LesionPages(SegmentationPages):
    meanings = (
        "Average precision is how well the patients' lesion vertices rank above their others; 1 is perfect. Dice is "
        "the overlap with the true lesion. A lesion is found if a cluster touches it, and a cluster that touches none "
        "is false."
    )
    leading = ("lesions_found", "false_clusters_per_control", "false_clusters_per_patient")

    @property
    def own_cautions(self) -> list[str]:
        return [
            "A marked place may be healthy, so check it on the scan itself. A lesion that is small, or unlike those "
            "that the model learned from, may be missed."
        ]

    def own_person_sections(self, run: Run, scan: Cohort) -> Sections:
        predicted, surface = self.model.predict(scan)[0], self.model.net.surface
        numbers, clusters = self.task.clusters(predicted, scan.atlas)
        figure = plot_surface(
            predicted[:, 1], surface, outlines=numbers, threshold=0.1, limits=(0, 1), units="confidence"
        )
        picture = Image(figure, "The confidence that each vertex is in a lesion, from 0.1. Clusters are outlined.")
        if clusters.empty:
            return {"Prediction": [Text("No suspected lesion", "headline"), self._sureness(run), picture]}
        first, shown = clusters.iloc[0], clusters[:_MOST_ROWS]
        headline = f"{len(clusters)} suspected lesion{'s' * (len(clusters) > 1)}"
        if first["region"]:
            headline += f"{'; the likeliest' if len(clusters) > 1 else ''}: {readable(first['region'])}"
        rows = {
            "Cluster": shown["cluster"],
            **({"Kind": shown["label"]} if "label" in shown else {}),
            "Area (mm²)": shown["area"].map("{:,.0f}".format),
            "Confidence": shown["confidence"].map(percent),
            "Regions": [", ".join(map(readable, names.split(", "))) for names in shown["regions"]],
            "Peak vertex": shown["piece"] + " " + shown["peak_vertex"].astype(str),
        }
        caption = "Confidence is the highest in the cluster. It ranks clusters, and is not the chance that one is real."
        return {
            "Prediction": [
                Text(headline, "headline"),
                self._sureness(run),
                Table(pd.DataFrame(rows), caption),
                picture,
            ],
            "What the model looked at": [self._features(scan, numbers, shown, first.get("label"))],
        }

    def record(self, held_out: pd.DataFrame) -> str:
        controls = held_out["false_clusters"][held_out["lesions"] == 0]
        found = f"it found {held_out['lesions_found'].sum():,} of {held_out['lesions'].sum():,} lesions"
        false = (
            f"; {(controls > 0).sum():,} of the {len(controls):,} without one had a false cluster"
            if len(controls)
            else ""
        )
        return f"In {len(held_out):,} held-out scans {found}{false}."

    def errors(self, values: Values, predicted: Predicted) -> list[Block]:
        scans = pd.DataFrame(self.task.scan_scores(values, predicted)).assign(
            area=(values > 0) @ self.task.mesh.vertex_areas
        )
        patients = scans[scans["lesions"] > 0].sort_values("area")
        if not (count := min(len(patients) // FEWEST_PEOPLE, 3)):
            return [omitted(f"This needs {FEWEST_PEOPLE} patients whom the model has not seen.")]
        rows = [
            {
                "Mean area (mm²)": f"{part['area'].mean():,.0f}",
                "Lesions found": f"{part['lesions_found'].sum()} of {part['lesions'].sum()}",
                "Dice": f"{part['dice'].mean():.2f}",
            }
            for _, part in patients.groupby(np.arange(len(patients)) * count // len(patients))
        ]
        return [Table(pd.DataFrame(rows), "The held-out patients, by the size of their lesions.")]

    def _features(self, scan: Cohort, numbers: NDArray[np.int64], clusters: pd.DataFrame, label: object) -> Table:
        """How each feature departs from the norm in each cluster, and its part in the evidence there."""
        z = self.model.net.normalisation(self.model.read(scan, [0]).to(self.model.device))[0].cpu().numpy()
        evidence = explain_cohort(self.model, scan, target=label).channels
        assert evidence is not None
        rows = [
            {
                "Cluster": number,
                "Feature": feature,
                "From the norm (SD)": f"{z[numbers == number, channel].mean():+.1f}",
                "Evidence": f"{evidence[0, numbers == number, channel].sum():+.2f}",
            }
            for number in clusters["cluster"]
            for channel, feature in enumerate(self.model.features)
        ]
        caption = (
            "Means in each cluster. Evidence is by integrated gradients; above 0, it makes the model see a lesion."
        )
        return Table(pd.DataFrame(rows), caption)
