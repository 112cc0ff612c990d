import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from geosurf import InputError, io

CLEAN = "id,age,group,site\n007,71.5,AD,Zürich\n7,68.25,CN,Köln\n012,,AD,Köln\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "7", "012"],
        "age": [71.5, 68.25, np.nan],
        "group": ["AD", "CN", "AD"],
        "site": ["Zürich", "Köln", "Köln"],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, id=None):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return io.read_table(path, id)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Memory clinic, second export\nMade by:,someone,,\n\n" + CLEAN,
        CLEAN.replace(",", " , ").replace("\n7", "\n,,,\n\n7"),
        CLEAN.replace("012,,AD", "012,n/a,ad "),
        CLEAN.replace("012,,AD", "012,,AD."),
        CLEAN.replace("site\n", "site\n,-,,-\n") + "-----\n",
        CLEAN.replace("\n", ",\n") + "Total,139.75,,,\n",
        CLEAN + "Mean,69.9,,\nSD,2.3,n/a,\n",
    ],
)
def test_a_table_saved_in_any_way_reads_the_same(read, content):
    pd.testing.assert_frame_equal(read(content), EXPECTED)


def test_a_workbook_is_read_from_the_sheet_with_the_ids(tmp_path):
    book = Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet()
    for row in [
        ["Participants"],
        [],
        list(EXPECTED),
        [7, 71.5, "AD", "Zürich"],
        [7, 68.25, "CN", "Köln"],
        ["012", None, "AD", "Köln"],
    ]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "table.xlsx")
    pd.testing.assert_frame_equal(io.read_table(tmp_path / "table.xlsx"), EXPECTED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id,volume\na,"1,234"\nb,"2,345"\n', "decimal or a thousands"),
        ("id,age,sex\na,70,M\nb,71,5,F\nc,72,F\n", "line 3"),
        ("id,age,sex\na,70,M\nb,71,F\nc,7", "line 4"),
        ("id,age\na,70\nb,71\nc,7l\n", r"line 4 \(c\): age is '7l'"),
        ("id,age\na,70\n,71\n", "line 3 has no id"),
        ("id,age,age\na,70,71\n", "two different columns"),
        ('id,note\na,"open\nb,x\nc,y\n', "never closed"),
        ('id,age,days\na,"70,5",1.895\nb,71,560\n', "decimal or a thousands"),
        ("id,age\n", "no rows"),
        ("name,age\na,70\n", "It has: name, age"),
        (b"\x00\x01\x02\xff" * 50, "not a text table"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, "id")


def test_other_columns_settle_a_thousands_mark(read):
    assert read("id;etiv;age\na;1.344;70,5\nb;1.520;71\n").etiv.tolist() == [1344, 1520]


@pytest.mark.parametrize("name", ["e_tiv", "Estimated Total Intracranial Volume", "estimated_total_intra_cranial_vol"])
def test_head_size_is_found_under_a_header_split_into_words(name):
    assert io.find_column(["id", name], "etiv") == name


def test_adni_codes_and_bounds(read):
    table = read("RID,AGE,MMSE,ABETA,FAQ,change\n1,89+,-1,>1700,-4,-4\n2,70,28,741.5,3,-2\n")
    assert table.RID.tolist() == ["1", "2"]
    np.testing.assert_equal(table.iloc[:, 1:].to_numpy(), [[89, np.nan, 1700, np.nan, -4], [70, 28, 741.5, 3, -2]])


def test_real_tables_equal_what_pandas_reads(real_data):
    for path in (real_data / "tables").glob("*/*.?sv"):
        expected = pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", float_precision="round_trip")
        pd.testing.assert_frame_equal(io.read_table(path), expected, check_dtype=False)


@given(st.lists(st.text("=+-@'\",;a(", min_size=1, max_size=6).map(lambda text: text + "x"), min_size=1, max_size=5))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("written") / "table.csv"
    frame = pd.DataFrame({"id": texts, "value": -1.5})
    io.write_table(frame, path)
    raw = pd.read_csv(path)
    assert not raw.id.str.match(r"[=+\-@]").any()
    assert (raw.value == -1.5).all()
    pd.testing.assert_frame_equal(io.read_table(path), frame)


def test_columns_are_found_by_role(real_data):
    table = io.read_table(real_data / "tables/oasis/oasis2_longitudinal.csv")
    found = [io.find_column(table, role) for role in ("id", "visit", "time", "sex", "etiv", "site", "mri id")]
    assert found == ["Subject ID", "Visit", "MR Delay", "M/F", "eTIV", None, "MRI ID"]
    assert io.find_column(["RID", "CDRSB"], "cdr") is None


@pytest.mark.parametrize("site", ["Köln°", "龘齉", "Ã", "Łódź"])
def test_utf_8_is_never_taken_for_another_encoding(read, site):
    assert read(f"id,site\na,{site}\n")["site"].tolist() == [site]


@pytest.mark.parametrize("row", ["Mean,69.875,AD,Köln", "total,80,,", "Max,66,,"])
def test_a_last_person_with_the_name_of_a_summary_is_kept(read, row):
    assert read(f"{CLEAN}{row}\n").id.tolist() == ["007", "7", "012", row.partition(",")[0]]


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("marker", "Bb BB bb Bb", None),
        ("group", "T/t T/T t/t", None),
        ("cross", "AaBb AABB aabb", None),
        ("allele", "D d d D", None),
        ("haplotype", "AB aB Ab ab", None),
        ("sex", "Male Male male MALE", "Male Male Male Male"),
        ("sex", "F F f", "F F F"),
        ("dx", "bvFTD bvFTD BVFTD CN CN cn", "bvFTD bvFTD bvFTD CN CN CN"),
        ("hand", "R R r L", "R R R L"),
    ],
)
def test_letter_case_is_merged_only_where_it_means_nothing(read, name, labels, expected):
    rows = "".join(f"p{row},{label}\n" for row, label in enumerate(labels.split()))
    assert read(f"id,{name}\n{rows}")[name].tolist() == (expected or labels).split()


def test_adnis_codes_stay_numbers_in_scores_that_can_be_negative(read):
    table = read("RID,ADNI_MEM,MMSE_change,GDTOTAL,PTHAND\n1,-1,-4,-1,Left\n2,0.3,-1,4,-4\n")
    np.testing.assert_equal(table.iloc[:, 1:4].to_numpy(), [[-1, -4, np.nan], [0.3, -1, 4]])
    assert table.PTHAND.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "code"), [("MMSE", 999), ("MoCA", 88), ("CDR", 9), ("Age", -9), ("EDUC", 99), ("eTIV", -999)]
)
def test_a_code_that_the_scale_rules_out_is_missing(read, name, code):
    with pytest.warns(UserWarning, match=f"{name} is {code} in 1 of"):
        np.testing.assert_equal(read(f"id,{name}\na,1\nb,{code}\nc,2\n")[name].to_numpy(), [1, np.nan, 2])


@pytest.mark.parametrize(("name", "values"), [("MMSE", [85, 99]), ("age", [99, 88]), ("score", [3, 999])])
def test_a_number_that_may_be_a_value_stays(read, name, values):
    assert read(f"id,{name}\na,{values[0]}\nb,{values[1]}\n")[name].tolist() == values


def test_a_sidecar_says_what_codes_mean(read, tmp_path):
    levels = {
        "Gender": {"Levels": {"1": {"Description": "female"}, "2": {"Description": "male"}}},
        "group": {"Levels": {"0": "patient", "1": "control"}},
        "CDR": {"Levels": {"0": "none", "1": "mild"}},
    }
    (tmp_path / "table.json").write_text(json.dumps(levels))
    table = read("id,Gender,group,CDR\na,1,0,1\nb,2,1,0\nc,n/a,1,0\n")
    assert table.fillna("").to_numpy()[:, 1:].tolist() == [
        ["female", "patient", 1],
        ["male", "control", 0],
        ["", "control", 0],
    ]
    with pytest.raises(InputError, match=r"line 3: Gender is 0, but the Levels in table\.json"):
        read("id,Gender\na,1\nb,0\n")


@pytest.mark.parametrize("gap", [" ", "   ", "\t", " \t"])
def test_a_qdec_table_has_any_white_space_and_comments(read, gap):
    lines = ["# made by hand, today", "fsid fsid-base years", "01_a 01 0", "01_b 01 1.5"]
    table = read("\n".join(line.replace(" ", gap) for line in lines))
    assert table.to_dict("list") == {"fsid": ["01_a", "01_b"], "fsid-base": ["01", "01"], "years": [0, 1.5]}


def test_a_lone_column_keeps_the_space_in_its_name(read):
    assert read("Subject ID\nA 1\nA 2\n").to_dict("list") == {"Subject ID": ["A 1", "A 2"]}


def test_too_many_cells_are_refused_before_they_are_held(read, monkeypatch):
    monkeypatch.setattr("geosurf.io.cells.MAX_CELLS", 2_000_000)
    content = b"id" + b",x" * 999 + b"\n" + (b"p" + b",2.5" * 999 + b"\n") * 2100
    read(CLEAN)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 2,000,000 cells"):
        read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(content)
