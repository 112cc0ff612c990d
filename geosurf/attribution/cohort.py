"""Explaining a trained model's predictions for a cohort."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import torch

from geosurf.attribution.methods import Explainer, default_target
from geosurf.data.cohort import Cohort
from geosurf.data.targets import match_label, require_control
from geosurf.errors import InputError
from geosurf.explanation.explanation import Explanation, join
from geosurf.models.trained import TrainedModel
from geosurf.progress import track


def target_number(trained: TrainedModel, target: Any) -> int | None:
    """The network's output for the class ``target``."""
    if target is None:
        require_control(trained.classes, trained.control)
    if target is None or (not trained.classes and target == trained.target):
        return None
    if not trained.classes:
        raise InputError(f"This model predicts the number {trained.target}, so it has no class {target!r} to explain.")
    return trained.classes.index(match_label(target, trained.classes))


class CohortExplainer:
    """One method made ready for a trained model: it names classes, features and scans, and gives the target's units."""

    def __init__(self, trained: TrainedModel, method: str | None = None, target: Any = None, **options: Any) -> None:
        self.trained = trained
        self.explainer = Explainer(trained.net, method, target_number(trained, target), **options)

    def batches(self, cohort: Cohort, *, progress: bool = False) -> Iterator[Explanation]:
        """The explanations of consecutive batches of a cohort from ``trained.cohort_of``, in constant memory."""
        if not len(cohort):
            raise InputError("The cohort has no scans to explain.")
        size = self.explainer.batch_size
        for start in track(range(0, len(cohort), size), f"Explaining ({self.explainer.method})", show=progress):
            rows = slice(start, start + size)
            yield self._named(self.explainer(self.trained.read(cohort, rows)), cohort[rows])

    def _named(self, found: Explanation, scans: Cohort) -> Explanation:
        trained = self.trained
        simulated = trained.simulated or scans.simulated
        found = replace(found, features=trained.features, keys=scans.keys, simulated=simulated, atlas=scans.atlas)
        if trained.classes:
            label = trained.classes[found.target]
            return replace(found, target=label, orientation=1 if label == trained.control else -1)
        scale = trained.output_scale
        return replace(
            found,
            target=trained.target,
            output=trained.output_offset + scale * found.output,
            maps=scale * found.maps,
            channels=None if found.channels is None else scale * found.channels,
        )


def explain_cohort(
    trained: TrainedModel,
    data: Any,
    method: str | None = None,
    target: Any = None,
    *,
    progress: bool = False,
    **options: Any,
) -> Explanation:
    """:func:`~geosurf.attribution.methods.attribute` for a cohort or an array, with ``target`` as a class's label."""
    cohort = trained.cohort_of(data)
    return join(CohortExplainer(trained, method, target, **options).batches(cohort, progress=progress), len(cohort))


@torch.no_grad()
def covariate_evidence(trained: TrainedModel, data: Any, target: Any = None) -> pd.DataFrame:
    """[scans, covariates] what each whole-brain covariate adds to the output. No columns if the head has none."""
    cohort, net = trained.cohort_of(data), trained.net.eval()
    number = default_target(net.head.num_outputs, target_number(trained, target))
    parts = (net.head.covariate_evidence(net.encode(batch)) for batch in trained.batches(cohort))
    if not (found := [part[..., number] for part in parts if part is not None]):
        return pd.DataFrame(index=range(len(cohort)))
    names = [
        re.sub(r"channel (\d+)", lambda channel: trained.features[int(channel[1])], name)
        for name in net.backbone.layout.covariates
    ]
    return pd.DataFrame(trained.output_scale * torch.cat(found).cpu().numpy(), columns=names)
