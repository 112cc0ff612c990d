"""Find a site shortcut with the benchmark suite, and remove it. The data are simulated."""

import geosurf as gs

# Most patients come from one site, and their disease leaves no trace in the maps.
cohort = gs.simulate({"CN": 150, "AD": 90}, order=2, effect=0, site_effect=0.05, confounding=0.7).cohort
task = {"cohort": cohort, "target": "diagnosis"}
suite = {
    "tasks": {"raw": task, "adjusted": task | {"adjust": ["age", "sex", "site"]}},
    "models": ["xsit-mix"],
    "protocol": {"kind": "cross-validation", "folds": 3},
    "seeds": 1,
    "deletion": 0,
}
results = gs.benchmark.run_suite(suite, "shortcut")

print(results.summary[["task", "model", "auc", "within_site_auc"]].round(2).to_string(index=False))
print("\nControls called healthy, by site:")
print(results.sites.query("model == 'xsit-mix'").pivot(index="task", columns="site", values="specificity").round(2))
print("\nAll the tables are in shortcut/results.md.")
