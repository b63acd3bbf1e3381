"""What fastexcel does not tell of a workbook, read from its XML: true sizes, merged cells and durations."""

import io
import re
import zipfile
from collections import Counter
from typing import NamedTuple
from xml.etree import ElementTree

from verbfleet.data.steps import StepFailure, note

SHEET_BYTES_PER_CELL = 16
"""fastexcel keeps every cell of a sheet's rectangle, however few are filled."""
BUILT_IN_TIME_FORMATS = {"20": "h:mm", "21": "h:mm:ss", "45": "mm:ss", "46": "[h]:mm:ss", "47": "mm:ss.0"}
LONGEST_CLOCK_DAYS = 60
"""A cell shown as a time of day holds a duration up to here, and a date beyond."""


class Cell(NamedTuple):
    row: int
    column: int


class SheetDetails(NamedTuple):
    merged: list[tuple[Cell, Cell]]
    """The first and last cell of each range."""
    durations: dict[Cell, float]
    """In days."""


class WorkbookParts:
    def __init__(self, data: bytes, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        if "xl/workbook.xml" not in self._archive.namelist():
            raise StepFailure(
                "the file is a zip archive but not an .xlsx workbook; unpack it, or save it as .xlsx"
            )
        self._require_fits(sum(part.file_size for part in self._archive.infolist()))
        for part in self._archive.infolist():
            with self._archive.open(part) as file:
                while file.read(1 << 22):  # Fails if the stated size is false.
                    pass

    def _require_fits(self, size: int) -> None:
        if size > self._max_bytes:
            raise StepFailure(f"the workbook unpacks to more than the limit of {self._max_bytes:,} bytes")

    def _read(self, name: str) -> bytes:
        found = next((part for part in self._archive.namelist() if part.lower() == name.lower()), None)
        return self._archive.read(found) if found else b"<absent/>"

    def _elements(self, part: str, path: str) -> list[dict[str, str]]:
        """The attributes, without their namespaces, of the elements at a path such as `sheets/sheet`."""
        found = ElementTree.fromstring(self._read(part)).findall("{*}" + path.replace("/", "/{*}"))
        return [{key.rpartition("}")[2]: value for key, value in element.items()} for element in found]

    def counts_from_1904(self) -> bool:
        return any(
            e.get("date1904") in ("1", "true") for e in self._elements("xl/workbook.xml", "workbookPr")
        )

    def is_hidden(self, name: str) -> bool:
        sheets = self._elements("xl/workbook.xml", "sheets/sheet")
        return any(sheet["name"] == name and sheet.get("state", "visible") != "visible" for sheet in sheets)

    def inspect_sheet(self, name: str) -> SheetDetails:
        """Refuses a sheet that would unpack past the limit, and notes the cells that are read as null."""
        ids = {sheet["name"]: sheet["id"] for sheet in self._elements("xl/workbook.xml", "sheets/sheet")}
        targets = {e["Id"]: e["Target"] for e in self._elements("xl/_rels/workbook.xml.rels", "Relationship")}
        xml = self._read("xl/" + targets[ids[name]].lstrip("/").removeprefix("xl/"))
        self._require_modest_span(xml)
        self._require_modest_strings(xml)
        if error := re.search(rb't="e"[^<>]*>(?:<f[^<]*(?:</f>)?)?<v>(#[^<]{1,20})<', xml):
            note(f"the workbook has cells with errors ({error[1].decode(errors='replace')}), read as null")
        if re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", re.sub(rb't="str"[^<>]*><f[^<]*</f>', b"", xml)):
            note("the workbook has formulas with no saved result, which are read as null; open and save it")
        ranges = re.findall(
            rb"""mergeCell\s+ref=["']([A-Z]{1,3})([0-9]{1,7}):([A-Z]{1,3})([0-9]{1,7})""", xml
        )
        return SheetDetails(
            [(_cell(*found[:2]), _cell(*found[2:])) for found in ranges], self._durations(xml)
        )

    def _require_modest_span(self, xml: bytes) -> None:
        width = height = 0
        # Cells with no value, which only carry a style, take no room.
        for found in re.finditer(rb"""\sr=["']([A-Z]{1,3})([0-9]{1,10})["'][^<>]*+(?<!/)>""", xml):
            row, column = _cell(found[1], found[2])
            width, height = max(width, column + 1), max(height, row + 1)
        if width * height * SHEET_BYTES_PER_CELL > self._max_bytes:
            raise StepFailure(
                f"a sheet spans {height:,} rows and {width:,} columns, which is more than the limit of "
                f"{self._max_bytes:,} bytes allows; delete stray cells far from the table"
            )

    def _require_modest_strings(self, xml: bytes) -> None:
        """A text is stored once however many cells hold it, but fastexcel copies it for each."""
        sizes = list(map(len, re.split(rb"<(?:\w+:)?si\b", self._read("xl/sharedStrings.xml"))[1:]))
        if max(sizes, default=0) * xml.count(b"v>") // 2 > self._max_bytes:
            uses = Counter(
                map(int, re.findall(rb"""t=["']s["'][^<>]*+>\s*+<(?:\w+:)?v>([0-9]{1,10})""", xml))
            )
            self._require_fits(sum(size * uses[index] for index, size in enumerate(sizes)))

    def _durations(self, xml: bytes) -> dict[Cell, float]:
        custom = {e["numFmtId"]: e["formatCode"] for e in self._elements("xl/styles.xml", "numFmts/numFmt")}
        formats, is_elapsed = BUILT_IN_TIME_FORMATS | custom, {}
        for index, style in enumerate(self._elements("xl/styles.xml", "cellXfs/xf")):
            code = re.sub(
                r'"[^"]*"|\\.|\[(?![hms]+\])[^\]]*\]', "", formats.get(style.get("numFmtId", ""), "").lower()
            )
            if re.search("[hs]|\\[m", code) and not re.search("[yd#]|general", code):
                is_elapsed[b"%d" % index] = "[" in code
        if not is_elapsed:
            return {}
        cells = re.findall(
            rb'<(?:\w+:)?c\b(?=[^<>]*\sr="([A-Z]{1,3})([0-9]+)")(?=[^<>]*\ss="(%b)")(?![^<>]*\st="[^n])[^<>]*+(?<!/)>'
            rb"\s*+(?:<(?:\w+:)?f\b[^<]*+(?:</(?:\w+:)?f>)?)?\s*+<(?:\w+:)?v>([-+.0-9eE]+)<"
            % b"|".join(is_elapsed),
            xml,
        )
        times = {
            _cell(letters, row): (float(days), is_elapsed[style])
            for letters, row, style, days in cells
            if is_elapsed[style] or float(days) <= LONGEST_CLOCK_DAYS
        }
        columns = {cell.column for cell, (days, elapsed) in times.items() if elapsed or not 0 <= days < 1}
        return {cell: days for cell, (days, _) in times.items() if cell.column in columns}


def _cell(letters: bytes, row: bytes) -> Cell:
    first, second, third = letters.rjust(3, b"@")
    return Cell(int(row) - 1, (first - 64) * 676 + (second - 64) * 26 + third - 65)
