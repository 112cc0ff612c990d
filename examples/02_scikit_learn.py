"""Cross-validate and tune with scikit-learn's tools, keeping each simulated person's two scans in one fold."""

from sklearn.model_selection import GridSearchCV, cross_val_score

import geosurf as gs

cohort = gs.simulate({"CN": 30, "AD": 30}, order=3, scans=2, effect=1.5).cohort
labels, folds = cohort.table["diagnosis"], gs.PersonSplit(n_splits=3)

models = {
    "logistic regression": gs.LinearClassifier(),
    "xsit-mix": gs.SurfaceClassifier(),
    "a small xsit": gs.SurfaceClassifier("xsit", width=32, depth=1, max_epochs=10),
}
for name, model in models.items():
    print(f"{name}: AUC {cross_val_score(model, cohort, labels, cv=folds, scoring='roc_auc').mean():.2f} (simulated)")

search = GridSearchCV(gs.SurfaceClassifier(), {"options": [{"keep": 0.05}, {"keep": 0.33}]}, cv=folds)
print("Best:", search.fit(cohort, labels).best_params_)
