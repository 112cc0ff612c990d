"""Explaining a trained model's predictions for a cohort."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from geosurf.attribution.methods import Explainer
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.explanation.explanation import Explanation, join
from geosurf.models.trained import TrainedModel
from geosurf.progress import track


class CohortExplainer:
    """One method made ready for a trained model: it names classes, features and scans, and gives the target's units.

    Parameters
    ----------
    trained
        A fitted estimator's ``trained_``.
    method, target, **options
        As for the estimator's ``explain``.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> explainer = gs.attribution.CohortExplainer(clf.trained_)
    >>> sum(len(batch.maps) for batch in explainer.batches(cohort))
    40
    """

    def __init__(self, trained: TrainedModel, method: str | None = None, target: Any = None, **options: Any) -> None:
        self.trained, self.explained = trained, trained.task.explained(target)
        self.explainer = Explainer(trained.net, method, self.explained.number, **options)

    def batches(self, cohort: Cohort, *, progress: bool = False) -> Iterator[Explanation]:
        """The explanations of consecutive batches of a cohort from ``trained.cohort_of``, in constant memory."""
        if not len(cohort):
            raise InputError("The cohort has no scans to explain.")
        size = self.explainer.batch_size
        for start in track(range(0, len(cohort), size), f"Explaining ({self.explainer.method})", show=progress):
            rows = slice(start, start + size)
            yield self._named(self.explainer(self.trained.read(cohort, rows)), cohort[rows])

    def _named(self, found: Explanation, scans: Cohort) -> Explanation:
        trained, (number, label, orientation, scale, offset) = self.trained, self.explained
        output, gain = found.output, scale
        if trained.covariates is not None:
            output = _covariates_in_turn(trained, scans, number)[:, -1]
            gain *= 1 if trained.net.head.gives_probabilities else float(trained.covariates.log_gain[number].exp())
        return replace(
            found,
            maps=gain * found.maps,
            output=offset + scale * output,
            target=label,
            channels=None if found.channels is None else gain * found.channels,
            orientation=orientation,
            features=trained.features,
            keys=scans.keys,
            simulated=trained.simulated or scans.simulated,
            atlas=scans.atlas,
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
    """Explain a trained model's predictions. This is what a fitted estimator's ``explain`` calls.

    Parameters
    ----------
    trained
        A fitted estimator's ``trained_``.
    data
        A cohort, or an array [subjects, vertices, channels].
    method, **options
        As for :func:`attribute`.
    target
        The label of the class that the maps speak for, or the name of a predicted number.
    progress
        Whether to show a bar.

    Returns
    -------
    Explanation
        Its ``maps`` are [scans, vertices], in the units of the explained output.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier().fit(cohort, "diagnosis")
    >>> gs.attribution.explain_cohort(clf.trained_, cohort[:3], target="CN").maps.shape
    (3, 324)
    """
    cohort = trained.cohort_of(data)
    return join(CohortExplainer(trained, method, target, **options).batches(cohort, progress=progress), len(cohort))


@torch.no_grad()
def covariate_evidence(trained: TrainedModel, data: Any, target: Any = None) -> pd.DataFrame:
    """[scans, covariates] what each of the head's whole-brain measures, and each covariate, adds to the output."""
    cohort, net, term = trained.cohort_of(data), trained.net.eval(), trained.covariates
    explained, columns = trained.task.explained(target), dict[str, Any]()
    parts = (net.head.covariate_evidence(net.encode(batch)) for batch in trained.batches(cohort))
    if found := [part[..., explained.number] for part in parts if part is not None]:
        names = [
            re.sub(r"channel (\d+)", lambda channel: trained.features[int(channel[1])], name)
            for name in net.backbone.layout.covariates
        ]
        gain = 1 if term is None else float(term.log_gain[explained.number].exp())
        columns |= dict(zip(names, gain * torch.cat(found).cpu().numpy().T, strict=True))
    if term is not None:
        added = np.diff(_covariates_in_turn(trained, cohort, explained.number), axis=1)
        columns |= {covariate.name: column for covariate, column in zip(term.covariates, added.T, strict=True)}
    return explained.scale * pd.DataFrame(columns, index=range(len(cohort)))


@torch.no_grad()
def _covariates_in_turn(trained: TrainedModel, scans: Cohort, number: int) -> NDArray[np.float32]:
    """[scans, 1 + covariates] output ``number`` from the maps alone, and then as each covariate is added."""
    net, term = trained.net.eval(), trained.covariates
    assert term is not None
    logits = net.head.logits(torch.cat([net(batch) for batch in trained.batches(scans)]))
    steps = term.to(trained.device).in_turn(logits, term.terms(scans).to(logits))
    return (steps.softmax(dim=2) if net.head.gives_probabilities else steps)[..., number].cpu().numpy()
