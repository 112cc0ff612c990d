import io
import sys

import pytest

from geosurf.cli.app import COMMANDS, main

SUITE = """
note = "α → β"
tasks."脳".simulate = { sizes = { CN = 20, AD = 20 }, order = 2 }
tasks."脳".target = "diagnosis"
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["list"], "Heads"), (["benchmark", "suite.toml"], "Wrote"), *(([name, "--help"], "Usage") for name in COMMANDS)],
)
def test_output_in_a_windows_code_page(tmp_path, monkeypatch, words, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite.toml").write_text(SUITE, encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(words)
    assert expected in written.getvalue().decode("cp1252")
