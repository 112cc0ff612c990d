import shutil


def test_the_demo_says_where_its_reports_are_and_a_new_patient_takes_one_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = cli("demo", "--people", 80, "--order", 3)
    assert said.code == 0, said.err
    cohort, person = sorted((tmp_path / "demo/reports").glob("*.html"))
    assert said.out.split()[-2:] == [str(cohort), str(person)]
    assert all("Simulated data." in file.read_text(encoding="utf-8") for file in (cohort, person))

    cli("simulate", "--out", "clinic", "--cn", 0, "--mci", 0, "--ad", 1, "--ftd", 0, "--seed", 9)
    shutil.move("clinic/subjects/sim-0001", "patient 7")
    command = ["report", "demo/run", "patient 7", "--analysis", "demo/analysis", "--sex", "F", "--field-strength", 3]
    lacking = cli(*command)
    assert lacking.code == 1
    assert "--age" in lacking.err
    assert not (tmp_path / "reports").exists()

    assert cli(*command, "--age", 72, "--value", "mmse=23").code == 0
    (file,) = (tmp_path / "reports").glob("*.html")
    page = file.read_text(encoding="utf-8")
    assert "Report on patient 7" in page
    assert "Female, age 72." in page
    assert "most similar people" in page
    assert "sim-0" not in page
    assert "would replace the input" in cli("report", "demo/run", "demo/cohort", "--out", "demo", "--overwrite").err
