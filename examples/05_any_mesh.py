"""A new model on a mesh that is no brain: find which simulated plates have a dent, and where."""

import numpy as np
from scipy.spatial import Delaunay
from torch import nn

import geosurf as gs
from geosurf.backbones.convolutional import ConvBackbone


@gs.register_backbone("spiral-chebyshev")
class SpiralChebyshev(ConvBackbone):
    """Each stage is a spiral convolution, which knows directions, then a Chebyshev one, which reaches further."""

    def __init__(self, surface, in_channels, channels=(8, 16)):
        def stage(mesh, narrow, wide):
            return [gs.nn.SpiralConv(mesh, narrow, wide), nn.ReLU(), gs.nn.ChebConv(mesh, wide, wide), nn.ReLU()]

        super().__init__(surface, in_channels, channels, stage)


random = np.random.default_rng(0)
points = random.random((600, 2))
plate = gs.Mesh(np.c_[points, np.zeros(600)], Delaunay(points).simplices)
print("Pooling levels:", plate.hierarchy(3))

dented = np.arange(120) % 2
dent = np.exp(-np.sum((points - [0.3, 0.7]) ** 2, axis=1) / 0.02)
heights = (random.normal(size=(120, 600)) - 2 * dented[:, None] * dent)[..., None]

clf = gs.SurfaceClassifier(backbone="spiral-chebyshev", surface=plate, max_epochs=15, learning_rate=5e-3)
clf.fit(heights[:80], dented[:80])
print(f"Balanced accuracy on new plates: {clf.score(heights[80:], dented[80:]):.2f}")
relevance = clf.explain(heights[81::2]).maps.mean(axis=0)
print("The dent is at [0.3 0.7]; relevance peaks at", points[relevance.argmax()].round(1))
