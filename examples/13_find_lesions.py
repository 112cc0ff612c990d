"""Find simulated lesions in new people, and compare with a map of z-scores."""

import geosurf as gs

healthy = gs.simulate({"CN": 70}, order=3).cohort
cohort = gs.simulation.draw_lesions(healthy, area=(2000, 4000), depth=(0.15, 0.25), share=0.7)
training, new = cohort[:50], cohort[50:]

segmenter = gs.SurfaceSegmenter(max_epochs=8).fit(training, "lesion")
z_map = gs.SurfaceSegmenter("z-map").fit(training, "lesion")
print(f"Average precision on simulated lesions: {segmenter.score(new):.2f}; a z-map has {z_map.score(new):.2f}.")
print(segmenter.clusters(new)[["participant_id", "cluster", "region", "area", "confidence"]].head())

segmenter.write(new, "found", overwrite=True)
gs.report.plot_surface(segmenter.predict_proba(new[:1])[0, :, 1], cohort.surface, threshold=0.1).savefig("lesion.png")
