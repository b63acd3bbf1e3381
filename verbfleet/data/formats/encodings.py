"""From a file's bytes to its text."""

import codecs
import re

from verbfleet.data.steps import StepFailure, note

BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF8, "UTF-8"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)
BINARY_SIGNATURES = {
    rb"PK\x03\x04": "a zip archive; unpack it first",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file; save it as CSV or as plain .xlsx",
    rb"\x1f\x8b": "gzip inside gzip; unpack it first",
    rb"BZh[1-9]1AY&SY": "a bzip2 file; unpack it first",
    rb"\xfd7zXZ": "an xz file; unpack it first",
    rb"\x28\xb5\x2f\xfd": "a Zstandard file; unpack it first",
    rb"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    rb"(?s:.{257})ustar(?:\x00|  \x00)": "a tar archive; unpack it first",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"SQLite format 3\x00": "an SQLite database; export a table as CSV",
    rb"ARROW1\x00": "an Arrow file; save it as Parquet",
    rb"\x7fELF": "a program",
}


def decode_text(data: bytes) -> str:
    """Plain UTF-8 comes out unchanged. Any other reading is noted, and a doubtful one is refused."""
    for mark, encoding in BYTE_ORDER_MARKS:
        if data.startswith(mark):
            note(f"read the file as {encoding}, as its byte-order mark says")
            return _decode_strictly(data[len(mark) :], encoding)
    for signature, kind in BINARY_SIGNATURES.items():
        if re.match(signature, data):
            raise StepFailure(f"the file is not text: it looks like {kind}")
    top = data[:4096]
    for encoding, high, low in (("UTF-16-LE", top[1::2], top[::2]), ("UTF-16-BE", top[::2], top[1::2])):
        if high.count(0) > len(high) / 3 and low.count(0) * 20 < high.count(0) and len(high) > 1:
            note(f"read the file as {encoding}")
            return _decode_strictly(data, encoding)
    controls = len(re.findall(rb"[\x00-\x08\x0e-\x19]", top))
    if controls > len(top) / 3:
        raise StepFailure("the file is not text: it looks like binary data")
    try:
        return data.decode()
    except UnicodeDecodeError:
        if controls > len(top) / 100:
            raise StepFailure("the file is not text: it looks like binary data") from None
    if not _looks_western(data):
        return _decode_strictly(data, "UTF-8")
    text = _decode_strictly(data, "Windows-1252")
    example = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[max(_first_high_byte(data) - 20, 0) :][:60])
    note(f"the file is not UTF-8; read it as Windows-1252, which gives {example and example[0]!r}")
    return text


def _first_high_byte(data: bytes) -> int:
    found = re.search(rb"[\x80-\xff]", data)
    return found.start() if found else 0


def _looks_western(data: bytes) -> bool:
    """Western text has an accent here and there. Other scripts, and damaged UTF-8, have runs of them."""
    start = _first_high_byte(data)
    sample = data[start : start + 1_000_000]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    is_utf8 = [run.decode(errors="ignore").encode() == run for run in runs]
    in_long_runs = sum(len(run) for run in runs if len(run) > 2 and len(set(run)) > 1)
    return sum(is_utf8) * 100 < len(runs) and in_long_runs * 3 < sum(map(len, runs))


def _decode_strictly(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise StepFailure(
            f"line {line} is not valid {encoding} (byte 0x{data[error.start]:02x}): the file is damaged, or "
            "its encoding cannot be told from its content. Save it as UTF-8"
        ) from None
