"""How a network is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from geosurf.errors import InputError


@dataclass(frozen=True)
class Recipe:
    """AdamW with a linear warm-up over a tenth of ``max_epochs`` and a cosine decay."""

    max_epochs: int = 40
    batch_size: int = 16
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    patience: int = 20
    """Training stops after this many epochs without a better validation score."""
    validate_every: int = 1
    validation_fraction: float = 0.15
    """The share of people held out to choose the epoch. With 0, the last epoch is kept."""
    augmentation: Mapping[str, float] = field(default_factory=dict)
    """The arguments of :class:`geosurf.data.augmentation.Augmentation`."""

    def __post_init__(self) -> None:
        for name in ("max_epochs", "batch_size", "learning_rate", "patience", "validate_every"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be above 0; got {getattr(self, name)}.")
        if not self.weight_decay >= 0:
            raise InputError(f"weight_decay must be at least 0; got {self.weight_decay}.")
