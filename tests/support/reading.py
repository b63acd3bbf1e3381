"""Reading text and files with their notes, and a cell-by-cell model of typing to compare with."""

import io
import math
import re

import xlsxwriter

from verbfleet.data.formats.files import decode_file
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.ports import to_json
from verbfleet.data.steps import collecting_notes

NUMBER = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
WHOLE = re.compile(r"-?[0-9]+")
MARKERS = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def call(node_id, inputs, **params):
    with collecting_notes() as notes:
        outputs = builtin_nodes()[node_id].call_with_json(inputs, params)
    return outputs, " | ".join(notes)


def read_csv(text, **params):
    outputs, notes = call("ingest.csv_rows", {"raw_csv": text}, **params)
    return outputs["rows"], notes


def read_file(data, file_format="auto", port_type="records", max_bytes=10_000_000, head=None):
    with collecting_notes() as notes:
        value = decode_file(data, file_format, port_type, max_bytes=max_bytes, head=head)
    return to_json(value, port_type), " | ".join(notes)


def column(rows, name):
    return [row[name] for row in rows]


def model_is_number(cell):
    if not NUMBER.fullmatch(cell):
        return False
    return -(2**63) <= int(cell) < 2**63 if WHOLE.fullmatch(cell) else math.isfinite(float(cell))


def model_typing(cells):
    present = [cell for cell in cells if (cell or "").lower() not in MARKERS]
    if not present or not all(map(model_is_number, present)):
        return [cell or None for cell in cells]
    kind = int if all(map(WHOLE.fullmatch, present)) else float
    return [None if (cell or "").lower() in MARKERS else kind(cell) for cell in cells]


def workbook(fill):
    """The bytes of an .xlsx file, after `fill(book)` has written its sheets."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        fill(book)
    return file.getvalue()


def sheet_of(*rows):
    def fill(book):
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)

    return workbook(fill)


def parquet_of(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()
