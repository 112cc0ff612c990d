"""Explain one network in several ways, and measure which of the maps are faithful to it. The data are simulated."""

import geosurf as gs

study = gs.simulate({"CN": 40, "AD": 40}, order=3, features=("thickness",), effect=2, seed=0)
train, test = (study.cohort[rows] for rows in next(gs.PersonSplit(4).split(study.cohort, "diagnosis")))
clf = gs.SurfaceClassifier("spiralnet", options={"channels": [8, 8]}, max_epochs=10).fit(train, "diagnosis")

methods = ["lrp", "lrp-epsilon", "integrated-gradients", "saliency"]
print(gs.attribution.faithfulness(clf, test, methods, pattern=study.patterns["AD"], scans=4).table.round(2))

explanation = clf.explain(test, method="lrp")
patients = explanation[(test.table["diagnosis"] == "AD").to_numpy()]
print("Simulated patients' most relevant regions:", *patients.regions().mean().nlargest(5).index, sep="\n  ")
explanation.save("lrp", groups=test.table["diagnosis"], overwrite=True)
