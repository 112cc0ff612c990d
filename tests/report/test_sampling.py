import numpy as np

import geosurf as gs
from geosurf.report.sampling import hides_each_person


def test_a_mean_needs_five_people_and_not_five_scans_or_ids():
    cohort = gs.simulate({"CN": 6}, order=2).cohort
    assert hides_each_person(cohort) and not hides_each_person(cohort, np.arange(4))
    assert not hides_each_person(cohort[:0])
    copies = gs.Cohort.from_array(cohort.read()[[0, 1, 2, 0, 1, 2]], groups=list("abcdef"), surface=cohort.surface)
    assert not hides_each_person(copies)
