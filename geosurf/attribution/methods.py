"""One call for every attribution method."""

import copy
import inspect
from importlib import import_module
from numbers import Integral, Real
from typing import Any, get_args

import torch

from geosurf.attribution.base import normalised, scans_per_pass
from geosurf.attribution.evidence import has_evidence
from geosurf.errors import InputError
from geosurf.explanation.explanation import Explanation, join
from geosurf.models.network import SurfaceModel

# Each is the function of that name in a module that is imported on first use, since Zennit and Captum load slowly.
_MODULES = {
    "evidence": "evidence",
    "lrp": "lrp",
    "lrp-epsilon": "lrp",
    "lrp-gamma": "lrp",
    "integrated-gradients": "gradients",
    "gradient-shap": "gradients",
    "saliency": "gradients",
    "occlusion": "occlusion",
    "rollout": "rollout",
}


def list_methods() -> list[str]:
    """The names that ``method=`` takes.

    Examples
    --------
    >>> import geosurf as gs
    >>> "lrp" in gs.attribution.list_methods()
    True
    """
    return list(_MODULES)


class Explainer:
    """One method made ready for one network and target; call it on maps [subjects, V, C] in their own units.

    It works on its own copy of the network, in evaluation mode, so that the original is never touched.

    Parameters
    ----------
    net, method, target
        As for :func:`attribute`.
    batch_size
        How many scans go through at once.
    **options
        The method's own.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> net = gs.create_model("gcn", surface=gs.Cortex(2), in_channels=1, num_classes=2, channels=[8])
    >>> explain = gs.attribution.Explainer(net, "lrp-gamma", gamma=0.5)
    >>> explain(torch.randn(3, 324, 1)).maps.shape
    (3, 324)
    """

    def __init__(
        self,
        net: SurfaceModel,
        method: str | None = None,
        target: int | None = None,
        *,
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(net, SurfaceModel):
            raise InputError(
                f"Attribution needs a network from create_model; got a {type(net).__name__}. "
                "A fitted estimator has explain(cohort, method=...)."
            )
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1; got {batch_size}.")
        self.batch_size = batch_size or scans_per_pass(net)
        self.target = default_target(net.architecture.num_outputs, target)
        with torch.inference_mode(False):
            self.net = copy.deepcopy(net).eval().requires_grad_(False)
            if per_vertex := net.architecture.task == "segmentation":
                method = method or "integrated-gradients"
            if method is None:
                method = "evidence" if has_evidence(self.net) else net.backbone.attribution
            self.method = str(method).lower().replace("_", "-")
            if per_vertex and _MODULES.get(self.method, "gradients") != "gradients":
                able = [name for name, module in _MODULES.items() if module == "gradients"]
                raise InputError(f"Labels at each vertex are explained by {', '.join(able)}; got {self.method}.")
            self._explain = _method(self.method, options)(self.net, self.target, **options)

    def __call__(self, x: Any) -> Explanation:
        starts = range(0, max(len(x), 1), self.batch_size)
        return join((self._batch(x[start : start + self.batch_size]) for start in starts), len(x))

    def _batch(self, x: Any) -> Explanation:
        device = self.net.normalisation.mean.device.type
        with torch.inference_mode(False), torch.autocast(device, enabled=False):
            values, output = (part.detach().cpu().numpy() for part in self._explain(normalised(self.net, x)))
        values[:, ~self.net.surface.mask] = 0
        maps, channels = (values.sum(axis=2), values) if values.ndim == 3 else (values, None)
        return Explanation(maps, output, self.target, self.method, self.net.surface, channels, -1 if self.target else 1)


def attribute(
    net: SurfaceModel, x: Any, method: str | None = None, target: int | None = None, **options: Any
) -> Explanation:
    """Explain one output of a plain network. A fitted estimator's ``explain`` does this for a cohort.

    Parameters
    ----------
    net
        A network from :func:`create_model`. It is left as it was.
    x
        [subjects, V, C] maps in their own units.
    method
        One of ``attribution.list_methods()``. By default the head's own evidence where it has any, and otherwise the
        backbone's ``attribution``.
    target
        The output's number. By default the disease, class 1; among several diseases the control class, 0, whose
        relevance shows departures of any kind.
    **options
        The method's own, and ``batch_size``.

    Returns
    -------
    Explanation
        Its ``maps`` are [subjects, V], in the output's units.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> net = gs.create_model("gcn", surface=gs.Cortex(2), in_channels=1, num_classes=2, channels=[8])
    >>> gs.attribute(net, torch.randn(3, 324, 1), method="lrp", target=0).maps.shape
    (3, 324)
    """
    return Explainer(net, method, target, **options)(x)


def default_target(outputs: int, target: int | None) -> int:
    """``target`` checked, or by default the disease, or among several diseases the control class."""
    if target is None:
        return 1 if outputs == 2 else 0
    if not isinstance(target, Integral) or not 0 <= target < outputs:
        raise InputError(f"target is the number of one of the network's outputs, 0 to {outputs - 1}; got {target!r}.")
    return int(target)


def _method(name: str, options: dict[str, Any]) -> Any:
    if name not in _MODULES:
        raise InputError(f"There is no method named {name!r}. Choose from {', '.join(_MODULES)}.")
    method = getattr(import_module(f"geosurf.attribution.{_MODULES[name]}"), name.replace("-", "_"))
    known = dict(list(inspect.signature(method).parameters.items())[2:])
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"The method {name} has no option {', '.join(unknown)}. It has: {', '.join(known) or 'none'}.")
    for option, value in options.items():
        kinds = get_args(known[option].annotation) or (known[option].annotation,)
        number = Real if float in kinds else Integral if int in kinds else None
        if number and type(value) not in kinds and not isinstance(value, number):
            raise InputError(f"{option} must be a {'number' if number is Real else 'whole number'}; got {value!r}.")
    return method
