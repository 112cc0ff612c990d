from pathlib import Path

import pytest

import geosurf as gs
from geosurf.benchmark.entrants import Entrant

TASK = '[tasks.t]\ntarget = "diagnosis"\nsimulate = { sizes = { CN = 20, AD = 20 }, order = 2 }\n'
SUITES = sorted((Path(__file__).parents[2] / "benchmarks" / "suites").glob("*.toml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = ", "can't be read as a TOML suite file"),
        ("seeds = 2", "tasks: this is missing"),
        (f"seed = 2\n{TASK}", "no setting 'seed'. Did you mean seeds"),
        (f"seeds = 0\n{TASK}", "seeds: .*at least 1"),
        (f'{TASK}cohort = "here"', "tasks.t: give either cohort"),
        ('[tasks.t]\ntarget = "x"\ncohort = "nowhere"', "Task t: .*nowhere.* does not exist"),
        (TASK.replace("order", "oder"), "Task t: simulate.oder"),
        (TASK.replace("diagnosis", "label"), "Task t: The cohort has no column 'label'"),
        (f'{TASK}models = ["sit"]', "no model 'sit'"),
        (f'{TASK}adjust = ["weight"]', "no column 'weight' to adjust for"),
        (f'{TASK}adjust = "site"\nprotocol.kind = "leave-site-out"', "can't adjust for site under leave-site-out"),
        (f"{TASK}[protocol]\nfolds = 3", "folds has no meaning for kind = 'holdout'"),
        (f'{TASK}[protocol]\nkind = "cv"', "protocol.kind: Input should be 'holdout', 'cross-validation'"),
        (f'models = ["xsot"]\n{TASK}', "Model xsot: There is no model named 'xsot'"),
        (f"{TASK}[models.sit]\nepochs = 3", "models.sit: .*Did you mean max_epochs"),
        (f'{TASK}[models.sit]\nwidth = "wide"', "width is 'wide'"),
        (f"{TASK}[models.sit]\nmax_epochs = 0", "Model sit: max_epochs must be above 0"),
        (f"{TASK}[models.sit]\noptions.hds = 2", "no option 'hds'"),
        (f'{TASK}[models.mine]\nbackbone = "sit"\nhead = "mine?"', "no head named"),
        (f"{TASK}[models.sit]\nsearch.depth = [1, 2]", "the budget is 1"),
        (f"budget = 3\n{TASK}[models.sit]\nsearch.depth = [1, 2]", "2 combinations, but every model gets 3"),
        (f'imports = ["mine.py"]\n{TASK}', "mine.py can't be imported: it does not exist"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "suite.toml").write_text(text)
    with pytest.raises(gs.InputError, match=message):
        gs.benchmark.run_suite(tmp_path / "suite.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", SUITES, ids=lambda path: path.stem)
def test_our_suites_are_valid(path):
    suite = gs.benchmark.Suite.read(path)
    assert len({Entrant.of(name, suite).digest for name in suite.models}) == len(suite.models)
    assert all(set(task.models or ()) <= set(suite.models) for task in suite.tasks.values())
