import random
import re
from collections import Counter

import pytest

from tests.support.reading import call, column, model_typing
from tests.support.reference import shared


def extract(text, pattern, **params):
    outputs, notes = call("text.regex_extract", {"clean_text": text}, pattern=pattern, **params)
    assert outputs["extract_stats"] == {"match_count": len(outputs["rows"])}
    return outputs["rows"], notes


def model_normalize(text, lowercase, collapse_blank_lines):
    lines = [re.sub("[ \t]+", " ", line).strip() for line in re.split("\r\n|\r|\n", text)]
    lines = [line.lower() if lowercase else line for line in lines if line or not collapse_blank_lines]
    while lines and not lines[-1]:
        lines.pop()
    clean = "\n".join(lines)
    stats = {"char_count": len(clean), "line_count": len(lines), "word_count": len(clean.split())}
    return {"clean_text": clean, "text_stats": stats}


def model_extract(text, pattern):
    matches = list(re.finditer(pattern, text, re.MULTILINE))
    rows = [{"match_index": index, "doc_id": f"doc_{index + 1}"} for index in range(len(matches))]
    names = re.compile(pattern).groupindex
    for name in names:
        cells = model_typing([(match[name] or "").strip() for match in matches])
        rows = [row | {name: cell} for row, cell in zip(rows, cells, strict=True)]
    if not names:
        rows = [
            row | {"match": m[0], "groups": list(m.groups())} for row, m in zip(rows, matches, strict=True)
        ]
    return rows


def test_normalizing_agrees_with_a_line_by_line_model():
    generator = random.Random(4)
    for _ in range(1000):
        text = "".join(generator.choices("  \t\r\n\naBÉİ😀\u00a0\u2028\f", k=generator.randint(0, 20)))
        params = {"lowercase": generator.random() < 0.5, "collapse_blank_lines": generator.random() < 0.5}
        outputs, _ = call("text.normalize_whitespace", {"raw_text": text}, **params)
        assert outputs == model_normalize(text, **params), repr(text)


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(?P<key>\w+)=(?P<value>.*)$",
        r"(\w+)=(?P<doc_id>[^\s!]+)(?P<flag>!)?",
        r"(?P<key>[a-z])=(?P=key)|(?<==)(?P<digits>\d+)",
        r"(\w)=(\d)?",
        r"\d*",
    ],
)
def test_extracting_agrees_with_a_match_by_match_model(pattern):
    generator = random.Random(5)
    values = ["1", "-2", " 2.50 ", "007", "NA", "", "a", "é!", "1e3"]
    for _ in range(60):
        pool = generator.sample(values, 3)
        lines = [f"{generator.choice('ab')}={generator.choice(pool)}" for _ in range(generator.randint(0, 8))]
        text = "\n".join(lines)
        found, expected = extract(text, pattern)[0], model_extract(text, pattern)
        assert [repr(sorted(row.items())) for row in found] == [repr(sorted(row.items())) for row in expected]


def test_many_matches_are_typed_as_one_column():
    rows, _ = extract("1\n" * 12_000 + "0.5", r"(?P<n>\S+)")
    assert repr(rows[0]["n"]) == "1.0"
    assert rows[-1] == {"n": 0.5, "match_index": 12_000, "doc_id": "doc_12001"}


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_log_with_other_line_ends_gives_the_same_rows(end):
    rows, notes = extract(f"GET 200{end}PUT 503{end}", r"^\w+ (?P<status>\d+)$")
    assert column(rows, "status") == [200, 503]
    assert "line ends" in notes


def test_a_pattern_that_looks_for_a_cr_finds_it():
    assert column(extract("a\r\nb\n", r"(?P<line>\w)\r$")[0], "line") == ["a"]


def test_lines_that_an_anchored_pattern_passes_over_are_counted():
    _, notes = extract("# log\nGET 200\n\nGET ???\nGET 503\nend", r"^GET (?P<status>\d+)$")
    assert notes == "the pattern did not match 3 lines, beginning with '# log'"


def test_a_pattern_for_the_start_of_each_line_leaves_no_note():
    assert extract("GET /a 200\nPUT /b 503\n", r"^(?P<method>\w+)")[1] == ""


def test_a_pattern_that_matches_nothing_says_so():
    assert extract("quiet", r"(?P<n>\d+)") == ([], "the pattern matched nothing")


def test_a_mongod_log_agrees_with_counting_its_words():
    text = shared("data/real/mongod_year_rollover.log").read_text()
    clean, _ = call("text.normalize_whitespace", {"raw_text": text})
    rows, notes = extract(
        clean["clean_text"],
        r"^\w+ (?P<month>\w+) (?P<day>\d+) \S+ \[\w+\] (?P<event>connection accepted|end connection)"
        r".* \((?P<open>\d+) connections? now open\)$",
    )
    words = [line.split() for line in text.splitlines()]
    assert Counter(column(rows, "event")) == {"connection accepted": 1511, "end connection": 325}
    assert [(row["month"], row["day"], row["open"]) for row in rows] == [
        (line[1], int(line[2]), int(line[-4].lstrip("("))) for line in words
    ]
    assert clean["text_stats"]["word_count"] == sum(map(len, words))
    assert not notes
