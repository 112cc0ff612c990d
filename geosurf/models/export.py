"""A trained model as one file that torch runs without geosurf."""

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geosurf import __version__
from geosurf.anatomy.surfaces import describe_surface
from geosurf.data.targets import distinct_labels
from geosurf.errors import InputError
from geosurf.models.trained import TrainedModel
from geosurf.stats.covariates import Covariate
from geosurf.stats.curves import curve_terms
from geosurf.storage import PathLike, check_free, new_file

DESCRIPTION = "model.json"
"""The name, among the file's ``extra_files``, of what says how to call it."""
_CURVE_STEPS = 2**14


class CovariateTerms(nn.Module):
    """:meth:`Covariate.matrix` in torch: [B] numbers, or positions in ``levels``, to [B, terms]."""

    positions: Tensor
    curves: Tensor

    def __init__(self, covariate: Covariate, levels: Sequence[str]) -> None:
        super().__init__()
        self.covariate = covariate
        self.default = levels.index(covariate.default) if covariate.default in levels else torch.nan
        self.register_buffer("positions", torch.tensor([levels.index(each) for each in covariate.levels]))
        if covariate.curves:
            ages = np.linspace(covariate.limits[0], covariate.limits[1], _CURVE_STEPS + 1)
            table = curve_terms(ages, covariate.limits, covariate.knots, covariate.curves)
            self.register_buffer("curves", torch.tensor(table, dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        own, values = self.covariate, values[:, None]
        if own.levels:
            found = torch.where(values.isnan(), self.default, values) == self.positions
            return torch.where(found.any(dim=1, keepdim=True), found.float(), torch.nan)
        line = (values - own.mean) / own.scale
        if not own.curves:
            return line
        place = ((values.nan_to_num() - own.limits[0]) / (own.limits[1] - own.limits[0])).clamp(0, 1) * _CURVE_STEPS
        below = place.long().clamp(max=_CURVE_STEPS - 1)
        return torch.cat([line, self.curves[below[:, 0]].lerp(self.curves[below[:, 0] + 1], place - below)], dim=1)


class Standalone(nn.Module):
    """The predictor on covariates as a table has them, [B, columns], with sorted classes or an encoder's features."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.predictor = copy.deepcopy(model.predictor).cpu().eval().requires_grad_(False)
        adjusting = model.adjustment.covariates if model.adjustment else ()
        inputs = () if model.covariates is None else model.covariates.covariates
        self.columns: dict[tuple[str, bool], list[str]] = {}
        for each in (*(each for each in adjusting if each.varies), *inputs):
            self.columns[_key(each)] = list(dict.fromkeys([*self.columns.get(_key(each), ()), *each.levels]))
        self.adjusted_for, self.read = adjusting, inputs
        self.adjusting, self.inputs = (
            nn.ModuleList(CovariateTerms(each, self.columns.get(_key(each), each.levels)) for each in group)
            for group in (adjusting, inputs)
        )
        classes = () if model.task.per_vertex else model.classes
        self.order = [classes.index(label) for label in distinct_labels(classes)] if classes else slice(None)

    def forward(self, maps: Tensor, covariates: Tensor | None = None) -> Tensor:
        given = {} if covariates is None else dict(zip(self.columns, covariates.unbind(1), strict=True))
        ones = maps.new_ones(maps.shape[0], 1)
        adjusting = [
            terms(given[_key(own)]) if own.varies else ones * bool(own.levels)
            for own, terms in zip(self.adjusted_for, self.adjusting, strict=True)
        ]
        terms = torch.cat([ones[:, :0], *adjusting], dim=1)
        unknown = terms.isnan().any(dim=1)
        if self.predictor.covariates is not None:
            parts = [each(given[_key(own)]) for own, each in zip(self.read, self.inputs, strict=True)]
            inputs = torch.cat([ones[:, :0], *parts], dim=1)
            terms = torch.cat([terms, inputs - self.predictor.covariates.centre], dim=1)
        if self.predictor.task.self_supervised:
            if (adjust := self.predictor.adjustment) is not None:
                maps = adjust(maps, terms[:, : adjust.n_terms])
            outputs = self.predictor.net.encode(maps).local.flatten(1)
        else:
            outputs = self.predictor(maps, terms.nan_to_num())[..., self.order]
        return outputs.masked_fill(unknown.view(-1, *[1] * (outputs.ndim - 1)), torch.nan)


def export_model(model: TrainedModel, path: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Write ``model`` for ``torch.export.load``, and return the description that is stored with it."""
    if not str(path).endswith(".pt2"):
        raise InputError(f"torch expects an exported model's name to end in .pt2; got {path}.")
    check_free(path, overwrite=overwrite)
    # Without an upper limit, torch 2.6 can't tell that a slice such as x[:, 0] keeps every scan.
    module, scans = Standalone(model), torch.export.Dim("scans", max=2**31)
    # torch stores the example with the program, so it is nobody's.
    example = [torch.zeros(2, *model.net.normalisation.mean.shape)]
    example += [torch.zeros(2, len(module.columns))] if module.columns else []
    try:
        program = torch.export.export(
            module, tuple(example), dynamic_shapes=[{0: scans} for _ in example], strict=False
        )
    except Exception as error:
        parts = model.net.architecture
        raise InputError(
            f"torch can't export the backbone {parts.backbone!r} with the head {parts.head!r}. A forward method must "
            "use x.shape[0] in place of len(x), and take no branch on a tensor's values. "
            f"torch says: {str(error).strip().splitlines()[0]}"
        ) from error
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes if isinstance(graph, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # it names folders of this computer
    description = _describe(model, module, module(*example).shape[-1])
    with new_file(path, overwrite=overwrite) as staging, staging.open("wb") as file:
        torch.export.save(program, file, extra_files={DESCRIPTION: json.dumps(description, indent=1)})
    return description


def _key(covariate: Covariate) -> tuple[str, bool]:
    return covariate.name, bool(covariate.levels)


def _describe(model: TrainedModel, module: Standalone, count: int) -> dict[str, Any]:
    task = model.task
    names = getattr(task, "names", ()) if task.per_vertex else distinct_labels(task.classes) or task.columns
    description = {
        "geosurf": __version__,
        "notice": "Research software, not a medical device.",
        "simulated": model.simulated,
        "surface": describe_surface(model.net.surface)[0],
        "vertices": model.net.surface.n_vertices,
        "features": model.features,
        "provenance": model.provenance,
        "covariates": [{"name": name, "levels": levels} for (name, _), levels in module.columns.items()],
        "task": task.stored(),
        "outputs": names if len(names) == count else [f"output_{number}" for number in range(count)],
    }
    return json.loads(json.dumps(description, default=lambda value: np.asarray(value).tolist()))
