"""The explanation space on real tables: OASIS-1 volumes, and OASIS-2 follow-up.

Needs oasis1_aseg.csv and oasis2_longitudinal.csv in $GEOSURF_TEST_DATA/tables/oasis.

Data were provided by OASIS-1: Cross-Sectional and OASIS-2: Longitudinal. Principal Investigators: D. Marcus,
R. Buckner, J. Csernansky, J. Morris; P50 AG05681, P01 AG03991, P01 AG026276, R01 AG021910, P20 MH071616, U24 RR021382.
https://doi.org/10.1162/jocn.2007.19.9.1498 and https://doi.org/10.1162/jocn.2009.21407
"""

import os
import sys
from pathlib import Path

import statsmodels.formula.api as smf
from lifelines import KaplanMeierFitter

import geosurf as gs
from geosurf.analysis.survival import conversions

if "GEOSURF_TEST_DATA" not in os.environ:
    print(__doc__)
    sys.exit()
folder = Path(os.environ["GEOSURF_TEST_DATA"]) / "tables" / "oasis"

# W-scores on their own: both hippocampi, against the controls of 60 and over.
table = gs.io.read_table(folder / "oasis1_aseg.csv").query("Age >= 60")
hippocampus, covariates = table["Left-Hippocampus"] + table["Right-Hippocampus"], table[["Age", "M/F", "ICV"]]
controls = table.CDR == 0
w = gs.analysis.WScore().fit(hippocampus[controls], covariates[controls]).transform(hippocampus, covariates)
print("Mean w-score of the hippocampus, by CDR:", w.groupby(table.CDR.clip(upper=1)).mean().round(2).to_dict())

# The whole analysis, with one patient kept out of the reference and then explained.
patient = table[table.CDR == 1][:1]
space = gs.analysis.ExplanationSpace().fit(table.drop(patient.index))
print("\nOASIS-1", space.reference_.summary(), space.explain(patient).summary(), sep="\n\n")

# OASIS-2 has one brain measure, so selection is off, and visits, so there are slopes and conversions.
space = gs.analysis.ExplanationSpace(threshold=0).fit(folder / "oasis2_longitudinal.csv")
print("\nOASIS-2", space.reference_.summary(), sep="\n\n")

# The same slope and curve from statsmodels and lifelines, called by hand.
reference = space.reference_
visits = reference.visits.join(reference.people, on="person").dropna(subset="mmse")
visits = visits.assign(demented=visits.diagnosis == "Demented", converter=visits.cluster == "converter")
mixed = smf.mixedlm("mmse ~ age + sex + (demented + converter) * months", visits, groups="person").fit()
ours = reference.trajectories["mmse"].slopes.query("cluster == 'stable' and diagnosis == 'Nondemented'").slope.item()
print(f"\nMMSE a year, stable and nondemented: {ours:.4f}; statsmodels {12 * mixed.params['months']:.4f}")
times = conversions(reference.visits).join(reference.people, on="person").query("cluster == 'stable'")
by_hand = KaplanMeierFitter().fit(times.months, times.converted).predict(60)
ours = reference.survival.curves.query("cluster == 'stable' and months <= 60").survival.iloc[-1]
print(f"Stable people not converted at 60 months: {ours:.4f}; lifelines {by_hand:.4f}")
print(f"\n{__doc__[__doc__.index('Data were') :]}")
