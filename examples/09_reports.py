"""Figures and a person's report, from a simulated study."""

import geosurf as gs

study = gs.simulate({"CN": 40, "AD": 30}, order=3, effect=1.5)
reference, patient = study.cohort[1:], study.cohort[0]
model = gs.SurfaceClassifier().fit(reference, "diagnosis")

# Every figure is a function that returns a matplotlib figure.
truth = gs.report.plot_surface(100 * study.patterns["AD"], title="Simulated AD", units="thinning (%)")
truth.savefig("planted_pattern.png")
gs.report.plot_prototypes(model, difference=True).savefig("prototypes.png")

# Findings in words and similar cases need relevance from models that never saw the person.
crossfit = gs.CrossFit(model, n_splits=3).fit(reference)
space = gs.analysis.ExplanationSpace(bootstrap=0).fit(gs.analysis.Records.from_cohort(reference, relevance=crossfit))
gs.report.person_report(model, patient, analysis=space, crossfit=crossfit).save("patient.html", overwrite=True)
print("Wrote planted_pattern.png, prototypes.png and patient.html, all from simulated data.")
