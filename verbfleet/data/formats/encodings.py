"""From a file's bytes to its text."""

import codecs
import re

from verbfleet.data.steps import StepFailure, note

WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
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


def decode_text(data: bytes, encoding: str = "") -> str:
    encoding = require_encoding(encoding) if encoding else find_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise undecodable(error) from None


def require_encoding(name: str) -> str:
    try:
        b"a".decode(name, errors="ignore")
    except (LookupError, ValueError):
        raise StepFailure(
            f"`encoding` is {name[:40]!r}; use a name such as shift_jis or windows-1251"
        ) from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def find_encoding(data: bytes) -> str:
    """UTF-8 if the data is that. Else UTF-16, UTF-32 or Windows-1252 with a note, or a refusal."""
    for signature, kind in BINARY_SIGNATURES.items():
        if re.match(signature, data):
            raise StepFailure(f"the file is not text: it looks like {kind}")
    if data.startswith(codecs.BOM_UTF8):
        note("read the file as UTF-8, as its byte-order mark says")
        return "utf-8-sig"
    top = data[:4096]
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or top.count(0) * 6 > len(top)
    fault = StepFailure("the file is not text: it looks like binary data, or damaged UTF-16")
    if not is_wide:
        if data.isascii():  # Spares decoding it twice.
            return "utf-8"
        try:
            data.decode()
        except UnicodeDecodeError as error:
            fault = undecodable(error)
            if not data[: error.start].isascii():
                raise fault from None
        else:
            return "utf-8"
    import charset_normalizer

    # The default threshold refuses a short price list for its euro signs, so it is kept for other scripts.
    threshold = 0.2 if re.search(rb"[\x80-\xff]{3}", data) and not is_wide else 1.0
    candidates = WIDE_ENCODINGS if is_wide else ["cp1252"]
    match = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=threshold).best()
    if match is None or (is_wide and "\0" in str(match)):
        raise fault
    name = match.encoding.upper().replace("_", "-").replace("CP", "Windows-")
    word = re.search(r"\b\w{0,20}[^\x00-\x7f]\w{0,20}|[^\x00-\x7f]", str(match)[:1_000_000])
    example = f", which gives {word[0]!r}; `encoding` overrules that" if word and not is_wide else ""
    note(f"the file is not UTF-8; read it as {name}{example}")
    return match.encoding


def undecodable(error: UnicodeDecodeError, lines_above: int = 0) -> StepFailure:
    line = lines_above + error.object[: error.start].count(b"\n") + 1
    return StepFailure(
        f"line {line} is not valid {error.encoding.upper()} (byte 0x{error.object[error.start]:02x}): "
        "the file is binary data, damaged, or in another encoding. Save it as UTF-8, or set `encoding` "
        "to a name such as shift_jis or windows-1251"
    )
