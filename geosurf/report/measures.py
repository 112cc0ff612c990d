"""The measure that a report shows beside a model's evidence, in the words of those who study it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.features import feature_kind
from geosurf.anatomy.regions import area_shares, region_members
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.models.trained import TrainedModel
from geosurf.report.style import LOW_IS_RED, Picture
from geosurf.report.surface import plot_surface

# The units, and the words for a low and a high value.
_KNOWN = {
    "thickness": (" mm", "thinner", "thicker"),
    "curv": (" per mm", "lower in curvature", "higher in curvature"),
    "displacement": ("", "further inward", "further outward"),
    "expansion": ("", "smaller in area", "larger in area"),
}


@dataclass(frozen=True, eq=False)
class Measure:
    model: TrainedModel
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
        channel = model.features.index(name)
        baseline = f"the mean {'person' if model.control is None else model.control}"
        words = _KNOWN.get(feature_kind(name) or name, ("", f"lower in {name}", f"higher in {name}"))
        return cls(model, name, channel, model.net.normalisation.mean[:, channel].cpu().numpy(), baseline, *words)

    def deviation(self, scan: Cohort) -> NDArray[np.float32]:
        """[V] one scan's map minus the usual one."""
        return self.model.read(scan, [0])[0, :, self.channel].numpy() - self.usual

    def plot_differences(self, maps: Any, simulated: bool = False) -> Picture:
        """One map of differences from the usual, or several by title."""
        surface, simulated = self.model.net.surface, simulated or self.model.simulated
        return plot_surface(maps, surface, units=self.difference, signed=True, cmap=LOW_IS_RED, simulated=simulated)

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


def region_means(values: NDArray[np.float32], surface: Mesh, atlas: Atlas | None) -> pd.Series:
    """A map's mean by area in each region."""
    return pd.Series(area_shares(surface, atlas) @ values, region_members(surface, atlas)[0])
