"""People's own shapes as input: find which simulated shapes have a dent, and where, from mesh files in any pose."""

import numpy as np

import geosurf as gs
from geosurf.simulation.shapes import simulate_shapes

table = simulate_shapes("beans", controls=40, patients=40)
cohort = gs.Cohort.from_files(table, meshes="shapes/{id}.ply")
print(cohort.summary())

clf = gs.SurfaceClassifier().fit(cohort[:60], "group")
new = cohort[60:]
print(f"Balanced accuracy on new simulated people: {clf.score(new, 'group'):.2f}")

evidence = clf.explain(new[new.table.group == "patient"]).maps.mean(axis=0)
dent = gs.io.read_map("beans/dent.mgh")
print(f"Their mean evidence correlates with the dent at {np.corrcoef(evidence, dent)[0, 1]:.2f}")
gs.io.write_surface(cohort.surface, "evidence.vtk", {"evidence": evidence})  # for ParaView or 3D Slicer
