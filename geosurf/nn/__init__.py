"""Mesh layers, each usable alone."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "attention": ["SelfAttention", "TransformerBlock"],
        "batch_norm": ["VertexBatchNorm"],
        "convolution": ["MeshConv"],
        "graph": ["ChebConv", "GCNConv", "MoNetConv"],
        "isotropic": ["IsotropicConv"],
        "normalisation": ["Normalisation"],
        "patches": ["PatchEmbedding", "Positions"],
        "pooling": ["MeshAverage", "MeshPool", "MeshUnpool"],
        "pyg": ["PygConv"],
        "similarity": ["UnitLength"],
        "spherical": ["OneRingConv", "SphericalUNet", "UpConv"],
        "spiral": ["GatherConv", "SpiralConv"],
        "stencil": ["Stencil"],
        "tokens": ["StagedTokens", "TokenLayout", "Tokens"],
    },
)
