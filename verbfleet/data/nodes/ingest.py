"""Nodes that turn raw text into records."""

from functools import partial
from typing import Any

from verbfleet.data.formats.tables import TableOptions, read_delimited
from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.schemas.contract import Param, Port

THOUSANDS_CHOICES = ("auto", "none", ",", ".", " ", "'")
advanced = partial(Param, advanced=True)
ENCODING_PARAM = advanced(
    "encoding", "str", "A text file's encoding, such as `shift_jis`. Empty, it is worked out.", ""
)


@node(
    "ingest.csv_rows",
    inputs=[Port("raw_csv", "text", "Delimited text with a header.")],
    outputs=[
        Port("rows", "records", "A record per row, typed by column."),
        Port("ingest_stats", "metrics", "`row_count` and `column_count`."),
    ],
    params=[
        Param("delimiter", "str", "What separates cells.", ",", choices=(",", "\t", "|", ";")),
        Param("strip_values", "bool", "Remove white space from both ends of cells and names.", True),
        advanced("skip_lines", "int", "Lines above the header; 0 looks for titles.", 0, min_value=0),
        advanced("skip_first_rows", "int", "Rows to drop below the header, such as units.", 0, min_value=0),
        advanced("skip_last_rows", "int", "Rows to drop at the end, such as totals.", 0, min_value=0),
        advanced("decimal_mark", "str", "What stands before a fraction.", "auto", choices=("auto", ".", ",")),
        advanced(
            "thousands_mark", "str", "What stands between thousands.", "auto", choices=THOUSANDS_CHOICES
        ),
        advanced("text_columns", "str_list", "Columns that stay text.", [], format="column"),
        advanced("missing_markers", "str_list", "More cells to read as null, in any column.", []),
        advanced("column_names", "str_list", "The names, for a file with no header.", []),
        advanced("detect", "bool", "Work out what the parameters leave open. Off, nothing is guessed.", True),
        ENCODING_PARAM,
    ],
    tests=[
        SelfTest(
            "types_whole_columns",
            {"raw_csv": 'depot,crates,kg\n0042, 3 ,1.5\n"4,2",NA,2\n'},
            {
                "rows": [
                    {"depot": "0042", "crates": 3, "kg": 1.5},
                    {"depot": "4,2", "crates": None, "kg": 2.0},
                ],
                "ingest_stats": {"row_count": 2, "column_count": 3},
            },
        ),
        SelfTest(
            "reads_a_spreadsheet_export",
            {"raw_csv": "Prices;\r\n;\r\nfruit;price\r\npear;1.001,25\r\nplum;0,5\r\nTotal;1.001,75\r\n"},
            {
                "rows": [{"fruit": "pear", "price": 1001.25}, {"fruit": "plum", "price": 0.5}],
                "ingest_stats": {"row_count": 2, "column_count": 2},
            },
        ),
    ],
)
def csv_rows(raw_csv: str, **options: Any) -> Outputs:
    """Read delimited text into typed records.

    The text follows RFC 4180, except that a quote in mid-cell is literal. Blank lines are skipped and short
    rows are padded with null. A row with extra cells, or a name that stands twice in the header, fails the
    step. A column with no name is dropped if it is empty, and else called `column_<n>`.

    A column is numeric when each of its cells is a number or a missing marker (empty, `NA`, `N/A`, `#N/A`,
    `NaN`, `null`, `none`, in any letter case). `0042` and `+44` are not numbers, so codes keep their
    spelling. In a text column only the empty cell is null.

    With `detect` on, the node also copes with another delimiter, a `sep=` line, titles, rows of bare
    separators, a units or totals row, decimal commas and thousands marks. A warning says what it assumed.
    Where the text can be read in two ways, the step fails and names the parameter that settles it.
    [Files](files.md) has the rules.
    """
    rows = read_delimited(raw_csv, TableOptions(**options))
    return {"rows": rows, "ingest_stats": {"row_count": rows.height, "column_count": len(rows.columns)}}
