"""Files as people save them: each gives the clean file's rows with a note, and real data is never eaten."""

import re

import pytest

from tests.support.reading import column, read_csv
from verbfleet.data.steps import StepFailure

HEADER = "site,kg,jars\n"
BODY = "Café,1250.5,1200\nmill,0.25,3\nquay,-7.75,15000\n"
CLEAN = HEADER + BODY
ROWS = [
    {"site": "Café", "kg": 1250.5, "jars": 1200},
    {"site": "mill", "kg": 0.25, "jars": 3},
    {"site": "quay", "kg": -7.75, "jars": 15000},
]
CONTINENTAL = "site;kg;jars\nCafé;1.250,5;1.200\nmill;0,25;3\nquay;-7,75;15.000\n"
OWNERS = [{"service": "search", "team": "discovery"}, {"service": "billing", "team": "ledger"}]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        "\n" + CLEAN + "\n\n",
        CLEAN.replace(",", " , "),
        re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    ],
)
def test_forms_that_need_no_assumption_give_no_note(text):
    assert repr(read_csv(text)) == repr((ROWS, ""))


@pytest.mark.parametrize(
    ("text", "assumed"),
    [
        (CLEAN.replace(",", ";"), "semicolons"),
        (CLEAN.replace(",", "\t"), "tabs"),
        (CLEAN.replace(",", "|"), "pipes"),
        ("sep=;\r\n" + CLEAN.replace(",", ";"), "line 1 says"),
        ("Stock report\n" + CLEAN, "line 2 as the header"),
        ("Stock report,,\n,,\n" + CLEAN, "line 3 as the header"),
        ("Stock, March\n\n" + CLEAN.replace(",", ";"), "line 3 as the header"),
        ("Account,42\nPeriod,2024-03\n\n" + CLEAN, "line 4 as the header"),
        ("# Exported: Mon, 4 March, 09:00, UTC\n# Source: till\n" + CLEAN, "line 3 as the header"),
        ("Place,Amounts,\n" + CLEAN, "line 2 as the header"),
        ("```csv\n" + CLEAN + "```\n", "'```' below the table"),
        (CLEAN + "\nSource: the till\n", "below the table"),
        (CLEAN.replace("3\n", "3\n  \n"), "blank lines (line 4)"),
        (CLEAN + ",,\n,,\n", "only separators (line 5 and 1 more)"),
        (CLEAN.replace("\n", ",\n"), "1 empty column"),
        (HEADER + BODY.replace("\n", ",\n"), "after the last column"),
        (CLEAN.replace("3\n", "3\n" + HEADER), "repeat the header"),
        (HEADER + ",kg,pcs\n" + BODY, "units"),
        (HEADER + "(name),[kg],-\n" + BODY, "units"),
        (CLEAN + "Total,1243,16203\n", "totals of 'kg', 'jars'"),
        (CLEAN + "GRAND TOTAL:,,16203\n", "totals of 'jars'"),
        (CLEAN + ",1243,16203\n", "totals"),
        (CLEAN.replace("é", "e\u0301"), "accents"),
        (CONTINENTAL, "read '1.200' as 1200"),
        (CONTINENTAL.replace(".", "\u00a0"), "read '1\\xa0250,5' as 1250.5"),
        (CONTINENTAL.replace(".", "'").replace(",", "."), "as 1250.5"),
        (HEADER + 'Café,"1,250.5","1,200"\nmill,0.25,3\nquay,-7.75,"15,000"\n', "read '1,200' as 1200"),
        (HEADER + 'Café,"1250,5",1200\nmill,"0,25",3\nquay,"-7,75",15000\n', "as 1250.5"),
        (
            "Lager;;\r\n;;\r\n"
            + CONTINENTAL.replace("jars\n", "jars\n;kg;-\n")
            + "Summe;1.243,0;16.203\n;;\n",
            "totals",
        ),
    ],
)
def test_a_resaved_file_gives_the_clean_rows_and_says_what_was_assumed(text, assumed):
    rows, notes = read_csv(text)
    assert repr(rows) == repr(ROWS)
    assert assumed in notes


@pytest.mark.parametrize("title", ["Owners\n", "Owners,\n,\n", "# Exported: today\n# Source: wiki\n"])
def test_titles_are_found_above_a_table_with_no_figures(title):
    assert read_csv(title + "service,team\nsearch,discovery\nbilling,ledger\n")[0] == OWNERS


def test_titles_are_found_above_a_header_of_years():
    assert read_csv("Output\nland,2019,2020\nPeru,5,6\n")[0] == [{"land": "Peru", "2019": 5, "2020": 6}]


def test_many_respelled_columns_share_one_note():
    rows, notes = read_csv(";".join("abcdefgh") + "\n" + ";".join(["0,5"] * 8), delimiter=";")
    assert rows == [dict.fromkeys("abcdefgh", 0.5)]
    assert notes.count("`decimal_mark`") == 1 and "5 more columns" in notes


def test_export_details_as_wide_as_the_table_are_skipped():
    assert read_csv("Account,42\n\nday,spent\nMon,5\n")[0] == [{"day": "Mon", "spent": 5}]


def test_rounded_figures_may_miss_their_total_and_a_rate_need_not_add_up():
    rows, _ = read_csv("n,a,b,rate\nx,33.33,1,0.5\ny,33.33,2,0.7\nz,33.33,4,0.6\nTotal,100.00,7,0.61\n")
    assert column(rows, "n") == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("text", "name", "cells", "doubt"),
    [
        (
            "firm,sales\nShell,380\nBP,240\nTotal,260\n",
            "firm",
            ["Shell", "BP", "Total"],
            "does not hold the sums",
        ),
        ("firm,land\nShell,UK\nTotal,FR\n", "firm", ["Shell", "Total"], ""),
        ("firm,sales\nTotal,260\nBP,240\n", "firm", ["Total", "BP"], "row 1 is labelled 'Total'"),
        ("k,v\na,1\nb,2\nc,3\n", "v", [1, 2, 3], ""),
        ("k,v\na,1\nb,2\n,3\n", "v", [1, 2, 3], "may hold totals"),
        ("tags\na|b\nc|d\n", "tags", ["a|b", "c|d"], "cells hold pipes"),
        ("name\nann\nbob; jr\n", "name", ["ann", "bob; jr"], ""),
        ('v\n1\n""\n2\n', "v", [1, None, 2], ""),
        ("land,2019,2020\nPeru,5,6\n", "2019", [5], ""),
        (",name,score\nr1,ann,absent\nr2,bob,5\n", "score", ["absent", "5"], "column_1"),
        ("name,\nann,x\nbob,y\n", "name", ["ann", "bob"], "column_2"),
        ("#,name\n1,ann\n", "#", [1], ""),
        ("#id,name\na,ann\nb,bob\n", "#id", ["a", "b"], ""),
        ("size,kg\nm,-\ns,5\n", "size", ["m", "s"], ""),
        ("name,score\n,absent\nbob,5\n", "score", ["absent", "5"], ""),
        ("kind,n\nCoins,4\nNotes,\n", "kind", ["Coins", "Notes"], ""),
        (
            "host;n\n192.168.100.200;1\n10.100.200.123;2\n",
            "host",
            ["192.168.100.200", "10.100.200.123"],
            "as text",
        ),
        ("v;kg\n1.100;0,5\n1.200;1\n1.2.3;2\n", "v", ["1.100", "1.200", "1.2.3"], "as 0.5"),
        (",name,city,score\nr1,ann,,absent\nr2,bob,Oslo,5\n", "score", ["absent", "5"], "column_1"),
        ("phone,n\n612 345 678,1\n", "phone", ["612 345 678"], "as text"),
        ('picks,kg\n"1,2",0.5\n"2,3",1.5\n', "picks", ["1,2", "2,3"], "as text"),
        ('picks,n\n"1,2",1\n2,1\n3,1\n', "picks", ["1,2", "2", "3"], "as text"),
        ("a,b\nx,1.200\ny,3.450\n", "b", [1.2, 3.45], ""),
        ("a\tb\nx\t1.200\n", "b", [1.2], "could be 1.200 or 1200"),
        ("a;b;c\nx;1.200;0.5\n", "b", [1.2], "semicolons"),
        ("ann,31\nbob,45\n", "ann", ["bob"], "`column_names`"),
        ("name;price, EUR\npear;1,25\n", "EUR", [25], "semicolons fit them too"),
    ],
)
def test_real_data_is_kept_and_any_doubt_is_noted(text, name, cells, doubt):
    rows, notes = read_csv(text)
    assert column(rows, name) == cells
    assert doubt in notes if doubt else not notes


@pytest.mark.parametrize(
    ("text", "parameter", "value", "cells"),
    [
        ("k;v\na;1.200\nb;3\n", "decimal_mark", ",", [1200, 3]),
        ("k;v\na;1.200\nb;3\n", "decimal_mark", ".", [1.2, 3.0]),
        ("k;v\na;1,200\nb;3\n", "decimal_mark", ",", [1.2, 3.0]),
        ("k;v\na;101,102\n", "text_columns", ["V"], ["101,102"]),
        ("p;q;v\n0.5;0,5;1,200\n", "decimal_mark", ".", [1200]),
        ("v\n1,25\n0,8\n", "delimiter", ";", [1.25, 0.8]),
        ("v\nSmith, Ann\nDoe, Bob\n", "delimiter", "\t", ["Smith, Ann", "Doe, Bob"]),
        ("a,b\nv,y,z\n1,2,3\n", "skip_lines", 1, [1]),
        ("k,v,w\nBP,1,500\nShell,2,300\nTotal,3,400\n", "skip_last_rows", 1, [1, 2]),
        ("k,v,w\nBP,1,500\nShell,2,300\nTotal,3,400\n", "detect", False, [1, 2, 3]),
    ],
)
def test_an_ambiguous_file_names_the_parameter_that_settles_it(text, parameter, value, cells):
    with pytest.raises(StepFailure, match=f"`{parameter}`"):
        read_csv(text)
    assert repr(column(read_csv(text, **{parameter: value})[0], "v")) == repr(cells)


@pytest.mark.parametrize(
    "header",
    [
        "Store,Q1,,Q2,\n,Units,Amount,Units,Amount\n",
        ",Q1,,Q2,\nStore,Units,Amount,Units,Amount\n",
        "Store,Q1,Q1,Q2,Q2\n,Units,Amount,Units,Amount\n",
        "Sales,,,,\n\nStore,Q1,,Q2,\n,Units,Amount,Units,Amount\n",
    ],
)
def test_two_rows_make_one_header_where_neither_names_every_column(header):
    rows, notes = read_csv(header + "A,3,30.5,1,9.5\nB,4,40.5,0,0.5\n")
    assert rows[0] == {"Store": "A", "Q1 Units": 3, "Q1 Amount": 30.5, "Q2 Units": 1, "Q2 Amount": 9.5}
    assert len(rows) == 2 and "into the header" in notes


@pytest.mark.parametrize(
    "titles", ["Konto 4711\n", "Konto 4711\nMärz, 2026\n\n", "Konto;4711\nStand;März\n\n"]
)
@pytest.mark.parametrize("names", [[], ["day", "item", "net"]])
def test_rows_with_decimal_commas_are_found_below_titles_with_no_header(titles, names):
    rows, notes = read_csv(
        titles + "01.03.2026;Miete;1.200,50\n02.03.2026;Brot;3,25\n03.03.2026;Tee;4,00\n", column_names=names
    )
    assert column(rows, "net" if names else "column_3") == [1200.5, 3.25, 4.0]
    assert "as the first row" in notes


def test_a_totals_row_of_amounts_is_skipped():
    rows, _ = read_csv('k,v,share\na,"$1,200.50",10%\nb,($0.50),20%\nTotal,"$1,200.00",15%\n')
    assert column(rows, "v") == ["$1,200.50", "($0.50)"]


@pytest.mark.parametrize(
    "text", ["s3://bucket/sales.csv", "data/sales 2026.csv\n", "https://example.com/a?b=1"]
)
def test_the_name_of_a_file_is_not_its_content(text):
    with pytest.raises(StepFailure, match="name of a file"):
        read_csv(text)


def test_a_vast_cell_is_refused_by_its_line(monkeypatch):
    monkeypatch.setattr("verbfleet.data.formats.csv_split.MAX_ROW_CHARS", 20_000)
    with pytest.raises(StepFailure, match="line 3 is longer than the limit of 20,000"):
        read_csv("a,b\n1,2\n3," + "x" * 30_000)


def test_a_ragged_line_is_refused_under_the_detected_delimiter_too():
    with pytest.raises(StepFailure, match="line 4 has 3 cells"):
        read_csv("a;b\n1;2\n3;4\n5;6;7\n")


def test_everything_can_be_declared_with_detection_off():
    text = "Lager\nMärz\n" + CONTINENTAL.replace("jars\n", "jars\n;Kilo;Glas\n") + "Alle;0;0\n"
    layout = {"delimiter": ";", "skip_lines": 2, "skip_first_rows": 1, "skip_last_rows": 1}
    assert repr(read_csv(text, detect=False, decimal_mark=",", thousands_mark=".", **layout)) == repr(
        (ROWS, "")
    )


def test_with_detection_off_nothing_is_guessed():
    assert read_csv("a;b\n1;2\n", detect=False) == ([{"a;b": "1;2"}], "")
    rows, notes = read_csv('k,v\n,kg\na,"1,200"\n,\nTotal,"1,200"\n', detect=False)
    assert (column(rows, "v"), notes) == (["kg", "1,200", None, "1,200"], "")


def test_declared_markers_are_null_in_every_column():
    rows, _ = read_csv("sex,mass\nNA,-999\nmale,?\nmale,4\n", missing_markers=["NA", "-999", "?"])
    assert (column(rows, "sex"), column(rows, "mass")) == ([None, "male", "male"], [None, None, 4])


def test_a_file_with_no_header_takes_declared_names():
    assert read_csv(BODY.replace(",", ";"), column_names=["site", "kg", "jars"])[0] == ROWS


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"text_columns": ["jar"]}, "did you mean 'jars'"),
        ({"skip_lines": 9}, "only 4 lines"),
        ({"decimal_mark": ",", "thousands_mark": ","}, "cannot both be"),
    ],
)
def test_parameters_that_cannot_hold_are_refused(params, cause):
    with pytest.raises(StepFailure, match=cause):
        read_csv(CLEAN, **params)
