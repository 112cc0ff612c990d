import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from geosurf import InputError, io, tables
from geosurf.tables.conventions import age_at_visits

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


def test_a_bad_regional_value_is_refused_with_its_file_and_person(tmp_path):
    path = tmp_path / "aseg.tsv"
    path.write_text("Measure:volume\tLeft-Hippocampus\na\t3100\nb\tfailed\n")
    with pytest.warns(UserWarning, match="line 3"), pytest.raises(InputError, match=r"aseg\.tsv, b: .* has 'failed'"):
        tables.read_regions(path)


@pytest.mark.parametrize("name", ["e_tiv", "Estimated Total Intracranial Volume", "estimated_total_intra_cranial_vol"])
def test_head_size_is_found_under_a_header_split_into_words(name):
    assert io.find_column(["id", name], "etiv") == name


@pytest.mark.parametrize(
    ("id", "age", "ages", "months", "expected"),
    [
        ("id", "age", [70, 70], [0, 24], [70, 72]),
        ("id", "age", [70, 72], [0, 24], None),
        ("id", "age", [70, 70], [0, 6], None),
        ("id", "age_bl", [70, 70], [0, 6], [70, 70.5]),
        ("RID", "AGE", [70, 70], [0, 6], [70, 70.5]),
        ("RID", "AGE", [70, 70.5], [0, 6], None),
    ],
)
def test_an_age_at_baseline_is_told_from_an_age_at_each_visit(id, age, ages, months, expected):
    found = age_at_visits(pd.DataFrame({id: "a", age: ages}), id, age, pd.Series(months))
    assert (None if found is None else found.tolist()) == expected


def test_freesurfers_headers_split_into_words_name_the_same_regions():
    names = ["left_ventral_dc", "lh_mean_thickness_thickness", "lh_white_surf_area_area", "lh_insula_area"]
    assert list(tables.regional_measures(pd.DataFrame(1.0, [0], names))) == ["volume:lh_ventraldc", "area:lh_insula"]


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


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("VISCODE", ["bl", "m06", "m24"]),
        ("session_id", ["ses-M00", "ses-M06", "ses-M24"]),
        ("MR Delay", [0, 183, 730]),
        ("Years_bl", [0, 0.5, 2]),
        ("EXAMDATE", ["2020-01-15", "2020-07-15", "2022-01-15"]),
        ("date", ["15/01/2020", "15/07/2020", "15/01/2022"]),
        ("date", ["01.02.2020", "01.08.2020", "01.02.2022"]),
        ("date", [43845, 44027, 44576]),
    ],
)
def test_months_since_baseline(name, values):
    months = tables.months_since_baseline(pd.DataFrame({"id": "a", name: values}))
    np.testing.assert_allclose(months, [0, 6, 24], atol=0.05)


@pytest.mark.parametrize(("name", "values"), [("date", ["01/02/2020", "01/08/2020"]), ("visit", [1, 3])])
def test_unclear_times_are_not_guessed(name, values):
    with pytest.raises(InputError, match=r"day or the month first|gives no times"):
        tables.months_since_baseline(pd.DataFrame({"id": "a", name: values}))


def test_sex_and_head_size_get_one_coding():
    assert tables.sex_codes(pd.Series(["male", " F", 1, 2.0, "other", None])).fillna("").tolist() == [
        "M",
        "F",
        "M",
        "F",
        "",
        "",
    ]
    np.testing.assert_allclose(tables.head_size(pd.Series([1.5, 1500, 1.5e6, 0])), [1.5e6] * 3 + [np.nan])
    with pytest.raises(InputError, match="no code for sex"):
        tables.sex_codes(pd.Series(["M", "right"]))


@pytest.mark.parametrize("site", ["Köln°", "龘齉", "Ã", "Łódź"])
def test_utf_8_is_never_taken_for_another_encoding(read, site):
    assert read(f"id,site\na,{site}\n")["site"].tolist() == [site]
