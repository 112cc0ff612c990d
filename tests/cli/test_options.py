import pytest

from geosurf.cli.options import pairs


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('"GATConv"', "GATConv"),
        ("GATConv", "GATConv"),
        ("True", True),
        ("1E-3", 0.001),
        ('["Left", FALSE, "a \\"True\\" B"]', ["Left", False, 'a "True" B']),
        ('{"Heads": 2}', {"Heads": 2}),
    ],
)
def test_an_option_keeps_its_case(text, value):
    assert pairs([f"name={text}"]) == {"name": value}
