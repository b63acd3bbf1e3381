import pytest

from scripts.pack_imports import private_names


@pytest.mark.parametrize(
    ("source", "refused"),
    [
        ("from verbfleet import Flow, testing\nfrom verbfleet.nodes import node\nimport json", []),
        ("import verbfleet\nverbfleet.Client().close()", []),
        ("from verbfleet import errors", ["verbfleet.errors"]),
        ("def late():\n    from verbfleet.errors import Refusal", ["verbfleet.errors.Refusal"]),
        ("from verbfleet.testing import Fleet", ["verbfleet.testing.Fleet"]),
        ("import verbfleet.store.store", ["verbfleet.store.store"]),
        ("import verbfleet\nverbfleet.settings.load_settings()", ["verbfleet.settings"]),
    ],
)
def test_the_import_rule_refuses_what_is_not_exported(source, refused):
    assert [name for _, name in private_names(source)] == refused
