import numpy as np

import geosurf as gs


def test_the_penalty_gathers_the_evidence_where_the_classes_differ():
    surface, random = gs.Icosphere(2), np.random.default_rng(0)
    pattern, y = surface.vertices[:, 2] > 0.6, np.arange(120) % 2
    X = random.normal(size=(120, surface.n_vertices)) - np.outer(y, pattern)

    def explained(**options):
        clf = gs.SurfaceClassifier(backbone="local", head="sparse-linear", surface=surface, width=4, depth=0)
        clf.set_params(options={"grid": 1, **options}, max_epochs=8, learning_rate=0.02, validation_fraction=0)
        return clf.fit(X, y).explain(X)

    sparse, dense = explained(), explained(sparsity=0, ridge=0)
    assert gs.attribution.mass(sparse.maps, pattern) > 0.6 > gs.attribution.mass(dense.maps, pattern)
    np.testing.assert_allclose(sparse.maps[y == 0].mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(sparse.remainder, sparse.output[y == 0].mean(), atol=1e-5)
