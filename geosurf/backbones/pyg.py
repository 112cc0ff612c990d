"""A backbone from any torch-geometric convolution."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from geosurf.backbones.base import register_backbone
from geosurf.backbones.convolutional import ConvBackbone
from geosurf.backbones.graph import CHANNELS
from geosurf.errors import InputError
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.nn.pyg import PygConv


@register_backbone("pyg")
class PygBackbone(ConvBackbone):
    """The torch-geometric convolution named ``conv``, ReLU and pooling for each of ``channels``, on any mesh.

    ``conv`` names a class of ``torch_geometric.nn``, or an imported subclass of ``MessagePassing``; a name can be
    stored with the model. ``conv_options`` go to its constructor. For one that takes more to build, register a
    subclass that overrides :meth:`convolution`.
    """

    attribution = "integrated-gradients"

    def __init__(
        self,
        surface: Mesh,
        in_channels: int,
        conv: str = "SAGEConv",
        conv_options: Mapping[str, Any] | None = None,
        channels: Sequence[int] = CHANNELS,
        bias: bool = True,
        coarsen: int = 0,
    ) -> None:
        self.conv, self.conv_options, self.has_bias = conv, dict(conv_options or {}), bias

        def stage(mesh: Mesh, narrow: int, wide: int) -> list[nn.Module]:
            layer, width = self._tried(narrow, wide)
            resize = [] if width == wide else [nn.Linear(width, wide, bias=bias)]
            return [PygConv(mesh, layer), *resize, nn.ReLU()]

        super().__init__(surface, in_channels, channels, stage, coarsen=coarsen)

    def convolution(self, in_channels: int, out_channels: int) -> nn.Module:
        """One stage's layer. If it gives another number of channels, as with several heads, a linear layer follows."""
        cls = _named(self.conv)
        arguments = inspect.signature(cls.__init__).parameters
        offered = {
            "in_channels": in_channels,
            "channels": in_channels,
            "out_channels": out_channels,
            "bias": self.has_bias,
        }
        options: dict[str, Any] = {name: value for name, value in offered.items() if name in arguments}
        if "nn" in arguments and arguments["nn"].default is inspect.Parameter.empty:
            first, second = (nn.LazyLinear(out_channels, bias=self.has_bias) for _ in range(2))
            options["nn"] = nn.Sequential(first, nn.ReLU(), second)
        return cls(**options | self.conv_options)

    def _tried(self, narrow: int, wide: int) -> tuple[nn.Module, int]:
        """A stage's layer and its true width. The trial also gives lazy parameters shapes before any are loaded."""
        try:
            layer = self.convolution(narrow, wide)
            with torch.no_grad():
                output = PygConv(icosphere(0), layer.eval())(torch.zeros(1, 12, narrow))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The convolution can't be run from {narrow} to {wide} channels: {error!r}. Set conv_options, or "
                "subclass PygBackbone and override convolution()."
            ) from error
        if not self.has_bias and output.any():
            raise InputError(f"{type(layer).__name__} has additive terms that bias=False does not remove.")
        return layer.train(), output.shape[2]


def _named(name: str) -> type[nn.Module]:
    """The name is looked up among classes that exist already, so that a stored model can't make us import code."""
    from torch_geometric.nn import conv

    if not isinstance(name, str):
        raise InputError(f"Give conv as the class's name, such as 'GATConv', so that it can be saved; got {name!r}.")
    classes = [conv.MessagePassing]
    for cls in classes:
        classes.extend(cls.__subclasses__())
    known = {cls.__name__: cls for cls in classes} | {each: getattr(conv, each) for each in conv.__all__}
    if name not in known:
        raise InputError(
            f"There is no convolution named {name!r}. Choose one of torch_geometric.nn, such as SAGEConv or GATConv, "
            "or import the code that defines yours."
        )
    return known[name]
