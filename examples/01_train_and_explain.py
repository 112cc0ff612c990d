"""Train the default model on a simulated study, and see which cortex drove its predictions for new people."""

import geosurf as gs

training = gs.simulate({"CN": 60, "AD": 60}, order=4, seed=0).cohort
new_people = gs.simulate({"CN": 30, "AD": 30}, order=4, seed=1).cohort

clf = gs.SurfaceClassifier(control="CN").fit(training, "diagnosis")
print(f"Balanced accuracy on new simulated people: {clf.score(new_people, 'diagnosis'):.2f}")
print(clf.prediction_table(new_people).head())

patients = new_people[new_people.table["diagnosis"] == "AD"]
explanation = clf.explain(patients)
figure = gs.report.plot_surface(explanation.maps.mean(axis=0), title="Mean evidence for AD (simulated)", units="logit")
figure.savefig("evidence.png")

clf.save("run", overwrite=True)
print("Wrote evidence.png and run/")
