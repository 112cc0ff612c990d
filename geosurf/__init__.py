"""Deep learning on cortical surface meshes, with predictions that can be checked."""

from geosurf.lazy import lazy_exports

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "errors": ["GeosurfError", "InputError", "StoreError"],
        "mesh.mesh": ["Mesh"],
        "mesh.icosphere": ["Icosphere"],
        "mesh.resampling": ["Resampler", "resample"],
        "mesh.smoothing": ["diffuse", "smooth"],
        "mesh.operators": ["eigenbasis", "gradient", "laplacian", "mass_matrix", "tangent_frames"],
        "mesh.geodesics": ["geodesic_distance"],
        "mesh.atlas": ["Atlas"],
        "anatomy.cortex": ["Cortex"],
        "anatomy.surfaces": ["join_surfaces"],
        "explanation.explanation": ["Explanation"],
        "data.cohort": ["Cohort"],
        "data.splits": ["PersonSplit"],
        "simulation": ["simulate"],
        "nn.tokens": ["TokenLayout", "Tokens"],
        "backbones.base": ["Backbone", "list_backbones", "register_backbone"],
        "heads.base": ["Evidence", "Head", "list_heads", "register_head"],
        "models.checks": ["check_backbone", "check_head"],
        "models.network": ["SurfaceModel", "create_model"],
        "models.presets": ["list_models"],
        "models.registration": ["register_model"],
        "attribution.methods": ["attribute"],
        "tasks.base": ["Task", "list_tasks", "register_task"],
        "data.batch": ["Batch"],
        "data.augmentation": ["Augmentation"],
        "training.dataset": ["CohortDataset", "prepare_network", "solve_head"],
        "estimators.networks": ["from_network"],
        "estimators.base": ["SurfaceEstimator"],
        "estimators.encoder": ["SurfaceEncoder"],
        "estimators.survival": ["SurfaceSurvival"],
        "estimators.classifier": ["SurfaceClassifier"],
        "estimators.segmenter": ["SurfaceSegmenter"],
        "estimators.regressor": ["SurfaceRegressor"],
        "estimators.baselines": ["LinearClassifier", "LinearRegressor"],
        "estimators.crossfit": ["CrossFit"],
        "estimators.loading": ["load"],
        "evaluation.evaluate": ["evaluate"],
    },
    subpackages=["analysis", "attribution", "benchmark", "io", "nn", "report", "simulation", "stats"],
)
