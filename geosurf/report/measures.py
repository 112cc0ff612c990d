"""The measure that a report shows beside a model's evidence, in the words of those who study it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.features import feature_kind
from geosurf.errors import InputError
from geosurf.models.trained import TrainedModel

# The units, and the words for a low and a high value.
_KNOWN = {
    "thickness": (" mm", "thinner", "thicker"),
    "curv": (" per mm", "lower in curvature", "higher in curvature"),
    "displacement": ("", "further inward", "further outward"),
    "expansion": ("", "smaller in area", "larger in area"),
}


@dataclass(frozen=True, eq=False)
class Measure:
    name: str
    channel: int
    usual: NDArray[np.float32]
    """[V] its mean in the controls, or in everyone where the model has none."""
    baseline: str
    """Whose mean that is, in words."""
    units: str
    low: str
    high: str

    @classmethod
    def of(cls, model: TrainedModel, feature: str | None = None) -> "Measure":
        """The model's ``feature``: by default thickness, or else its first."""
        name = feature or ("thickness" if "thickness" in model.features else model.features[0])
        if name not in model.features:
            raise InputError(f"The model has no feature {name!r}. It has: {', '.join(model.features)}.")
        channel, baseline = (
            model.features.index(name),
            f"the mean {'person' if model.control is None else model.control}",
        )
        words = _KNOWN.get(feature_kind(name) or name, ("", f"lower in {name}", f"higher in {name}"))
        return cls(name, channel, model.net.normalisation.mean[:, channel].cpu().numpy(), baseline, *words)

    @property
    def bracketed_units(self) -> str:
        return self.units and f" ({self.units.strip()})"

    @property
    def difference(self) -> str:
        """The label of a colour bar of differences from the usual."""
        if self.name == "displacement":
            return f"inward (−) or outward (+) of {self.baseline}, in the meshes' units"
        return f"{self.name} minus {self.baseline}{self.bracketed_units}"

    @property
    def caption(self) -> str:
        return f"The measurement itself: red is {self.low} than {self.baseline}, and blue {self.high}."
