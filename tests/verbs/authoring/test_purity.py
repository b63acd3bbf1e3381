import pytest

from tests.support.growth import json_node
from verbfleet.verbs.authoring.mutants import MAX_MUTANTS, mutants
from verbfleet.verbs.authoring.purity import PURE_MODULES, impurities


def faults(body, header=""):
    return impurities(json_node(body, header=header)["source_code"], "node")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import random", "random may not be imported"),
        ("from os import path", "os may not be imported"),
        ("from . import x", ". may not be imported"),
        ("import urllib.request", "urllib.request may not"),
        ("from statistics import random", "statistics.random may not"),
        ("import json as j\nj.codecs", "json.codecs is a module"),
        ("from urllib import parse\nparse.sys", "urllib.parse.sys is a module"),
        ("import datetime\ndatetime.datetime.now()", ".now"),
        ("from io import open", "io.open may not"),
        ("[open(name) for name in value]", "may not use open"),
        ("hash('a')", "may not use hash"),
        ("__import__('os')", "may not use __import__"),
        ("value.__class__", ".__class__"),
        ("return '''a \nb'''", r"as \x20"),
        ("return (", "not valid Python"),
        ("return '\0'", "not valid Python"),
        ("return " + "1+" * 300 + "1", "nested more than"),
        ("return " + "-" * 9000 + "1", "not valid Python"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_not_plain_computation_is_named(body, cause):
    (fault,) = faults(body)
    assert cause in fault


def test_the_function_must_be_there_and_nothing_else_may_run():
    assert "must define `def node(inputs, params)`" in impurities("def other(a, b): pass", "node")[0]
    assert "two arguments" in impurities("def node(inputs): pass", "node")[0]
    assert "line 1: only imports" in faults("pass", header="while True: pass")[0]


def test_ordinary_code_passes():
    header = (
        '"""Doc. \n"""\nfrom collections import namedtuple\nP = namedtuple("P", "a")\ndef helper(x): return x'
    )
    assert (
        faults("id, input = 1, '\\d'\nreturn helper(P(id)._asdict()), [input for _ in value]", header) == []
    )


def test_every_allowed_module_loads_in_the_sandbox(team):
    header = "".join(f"import {name}\n" for name in PURE_MODULES)
    body = """
        paris = zoneinfo.ZoneInfo("Europe/Paris")
        day = datetime.datetime.strptime(value[0], "%d %b %Y").replace(tzinfo=paris)
        return {"value": [day.isoformat(), hashlib.sha3_224("é".encode("shift_jisx0213")).name]}
    """
    cases = [(["1 Jul 2024"], ["2024-07-01T00:00:00+02:00", "sha3_224"]), (["1 Jan 2024"], None)]
    assert team.propose(json_node(body, *cases, header=header), max_drafts=1).error is None


def test_mutants_are_distinct_valid_programs_and_bounded_in_number():
    source = json_node("\n".join(f"value = max(value[{n}] + 1, 0) if value else []" for n in range(30)))[
        "source_code"
    ]
    found = mutants(source)
    assert len({mutant.source for mutant in found}) == MAX_MUTANTS
    assert [impurities(mutant.source, "node") for mutant in found] == [[]] * MAX_MUTANTS
    assert found[-1].change.startswith("line 33:")


def test_source_that_python_cannot_write_out_again_breaks_no_check():
    source = json_node(f"return {{'value': [(0x{'f' * 4000}).bit_length() + 1]}}")["source_code"]
    assert impurities(source, "node") == [] and mutants(source) == []
