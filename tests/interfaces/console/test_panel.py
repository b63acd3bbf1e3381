"""The panel knows JSON Schema and nothing else."""

import pytest
from starlette.datastructures import FormData

from tests.support.console import Tags
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.properties import GROUPS, step_schema
from verbfleet.interfaces.console.panel import Panel
from verbfleet.interfaces.console.rendering import templates


def branch(picker, value, **properties):
    properties = {picker: {"const": value}, **properties}
    return {"type": "object", "properties": properties, "additionalProperties": False}


AUTH = {
    "x-discriminator": "scheme",
    "x-group": "Behaviour",
    "oneOf": [branch("scheme", "none"), {"$ref": "#/$defs/Key"}],
}
SINK = {
    "x-discriminator": "kind",
    "oneOf": [
        branch("kind", "file", path={"type": "string", "x-group": "Target"}),
        branch(
            "kind",
            "http",
            retries={"type": "integer", "default": 3, "x-visibility": "advanced"},
            auth=AUTH,
            name={"type": "string", "x-group": "Identity"},
        ),
    ],
    "$defs": {"Key": branch("scheme", "key", header={"type": "string"})},
}


def submitted(panel, **changes):
    """What a browser would post, with the named fields changed."""
    texts = {field.name: field.texts for field in panel.fields.values()}
    texts |= {"/" + name.replace("__", "/"): given for name, given in changes.items()}
    return FormData([(name, text.replace("\n", "\r\n")) for name, given in texts.items() for text in given])


def drawn(panel):
    return Tags(templates.get_template("parts/panel.html").module.draw(panel))


def test_nested_unions_show_only_the_branches_picked_in_the_fixed_order():
    panel = Panel(SINK, {"kind": "http", "auth": {"scheme": "key"}})
    shown = [(group, [field.name for field in fields]) for group, fields in panel.groups(advanced=False)]
    assert shown == [
        ("Identity", ["/name"]),
        ("Configuration", ["/kind"]),
        ("Behaviour", ["/auth/scheme", "/auth/header"]),
    ]
    assert [option["value"] for option in drawn(panel).named("option")] == ["file", "http", "none", "key"]
    assert GROUPS == ("Identity", "Configuration", "Target", "Function", "Behaviour", "Advanced")


def test_picking_another_branch_drops_only_what_it_has_no_use_for():
    value = {"kind": "http", "name": "a", "auth": {"scheme": "key", "header": "X-Key"}}
    panel = Panel(SINK, value)
    assert panel.read(submitted(panel, auth__scheme=["none"])) == value | {"auth": {"scheme": "none"}}
    panel = Panel(SINK, value)
    assert panel.read(submitted(panel, kind=["file"])) == {"kind": "file"}


@pytest.mark.parametrize(("value", "is_open"), [({}, False), ({"retries": 3}, False), ({"retries": 9}, True)])
def test_an_advanced_field_is_behind_the_toggle_until_it_is_set(value, is_open):
    page = drawn(Panel(SINK, {"kind": "http", **value}))
    order = [attributes.get("id") for _, attributes in page.tags]
    assert order.index("/auth/scheme") < order.index("advanced") < order.index("/retries")
    assert ("open" in page.named("details")[0]) == is_open


@pytest.mark.parametrize(
    ("schema", "widget", "typed", "value"),
    [
        ({"type": "string"}, "line", [" 007"], " 007"),
        ({"type": "string", "default": "x"}, "line", [""], ""),
        ({"type": "string", "maxLength": 500}, "long_text", ["a\nb"], "a\nb"),
        ({"type": "integer"}, "number", ["9007199254740993"], 9007199254740993),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "number", [" 1e-9"], 1e-9),
        ({"type": "boolean", "default": True}, "switch", [], False),
        ({"enum": [1, 2]}, "choice", ["2"], 2),
        ({"type": "array", "items": {"type": "string"}}, "list", ["a,b", "", "c"], ["a,b", "c"]),
        ({"type": "array", "items": {"type": "number"}, "default": [1]}, "list", [""], []),
        ({"type": "array", "items": {"enum": ["up", "down"]}}, "list", ["up", "up"], ["up", "up"]),
        ({"type": "object"}, "json", ['{"a": [null]}'], {"a": [None]}),
    ],
)
def test_each_kind_of_value_gets_a_fitting_editor(schema, widget, typed, value):
    panel = Panel({"properties": {"it": schema}}, {})
    assert panel.fields["it",].editor.widget == widget
    assert any(attributes.get("name") == "/it" for _, attributes in drawn(panel).tags)
    assert panel.read(submitted(panel, it=typed)) == {"it": value}


@pytest.mark.parametrize("value", ["\t", "a\r\nb", "\nlead", 7, ["", "NA"], ["a\nb"], None, {"odd": 1}, ""])
@pytest.mark.parametrize("schema", [{"type": "string"}, {"type": "array", "items": {"type": "string"}}])
def test_a_value_is_never_bent_to_fit_its_editor(schema, value):
    panel = Panel({"properties": {"it": schema}}, {"it": value})
    assert panel.read(submitted(panel)) == {"it": value}
    field = panel.fields["it",]
    assert value == "" or field.editor.read(field.texts) == value


@pytest.mark.parametrize(
    ("schema", "typed"),
    [
        ({"type": "number"}, "1,5"),
        ({"type": "number"}, "1e999"),
        ({"type": "object"}, "{"),
        ({"type": "string", "pattern": "^[a-z]+$"}, "9"),
        ({"type": "string", "maxLength": 2}, "abc"),
    ],
)
def test_text_that_cannot_be_read_stays_in_its_field_with_the_fault(schema, typed):
    panel = Panel({"properties": {"it": schema}}, {})
    assert panel.read(submitted(panel, it=[typed])) == {}
    assert panel.has_faults and panel.fields["it",].texts == [typed]


def test_a_read_only_panel_takes_no_change():
    panel = Panel(SINK | {"readOnly": True}, {"kind": "http", "auth": {"scheme": "key", "header": "a"}})
    assert panel.read(submitted(panel, auth__header=["b"]))["auth"]["header"] == "a"


def test_every_node_gets_a_control_for_each_port_and_parameter():
    schema = step_schema(builtin_catalog().values())
    for contract in builtin_catalog().values():
        step = {"step_id": "s", "node_id": contract.node_id}
        panel = Panel(schema, step)
        names = {attributes.get("name") for _, attributes in drawn(panel).tags}
        assert {f"/params/{param.name}" for param in contract.params} <= names
        assert {f"/in/{port.name}" for port in contract.inputs} <= names
        assert "json" not in {field.editor.widget for field in panel.fields.values()}
        assert panel.read(submitted(panel)) == step
