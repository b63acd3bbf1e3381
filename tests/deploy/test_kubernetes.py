"""The manifests, against Kubernetes's schemas and against the product. No cluster is used."""

import re

import kubernetes_validate
import pytest
import typer
import yaml

from tests.support.reference import ROOT
from verbfleet.broker.publisher import own_list
from verbfleet.interfaces.cli.main import build_app
from verbfleet.schemas.job import DEFAULT_QUEUE
from verbfleet.settings import Settings

FOLDER = ROOT / "deploy" / "kubernetes"
LISTED = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
MANIFESTS = [found for name in LISTED for found in yaml.safe_load_all((FOLDER / name).read_text())]


def one(kind, name):
    [found] = [each for each in MANIFESTS if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found["spec"]


def pods():
    specs = (each["spec"].get("jobTemplate", each)["spec"] for each in MANIFESTS)
    return [spec["template"]["spec"] for spec in specs if "template" in spec]


def test_every_file_is_listed_and_fits_the_schemas():
    assert {path.name for path in FOLDER.iterdir()} == {*LISTED, "kustomization.yaml"}
    for manifest in (each for each in MANIFESTS if not each["apiVersion"].startswith("keda.sh")):
        kubernetes_validate.validate(manifest, "1.33", strict=True)


@pytest.mark.parametrize("pod", pods(), ids=lambda pod: pod["containers"][0]["name"])
def test_each_pod_is_unprivileged_and_runs_a_real_command_with_real_settings(pod):
    [container] = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    if container["image"] == "verbfleet":
        name, *options = container["args"]
        typer.main.get_command(build_app()).commands[name].make_context(name, options)
        names = {each["name"].removeprefix("VERBFLEET_").lower() for each in container["env"]}
        assert names <= Settings.model_fields.keys()


def test_workers_scale_on_the_queues_length_and_never_to_none():
    scaling = one("ScaledObject", "worker")
    [trigger] = scaling["triggers"]
    service, port = re.fullmatch(r"(\w+)\.verbfleet\.svc:(\d+)", trigger["metadata"]["address"]).groups()
    assert (trigger["type"], trigger["metadata"]["listName"]) == ("redis", own_list(DEFAULT_QUEUE))
    assert one("Service", service)["ports"] == [{"port": int(port)}]
    assert one("TriggerAuthentication", trigger["authenticationRef"]["name"])["secretTargetRef"]
    assert "replicas" not in one("Deployment", scaling["scaleTargetRef"]["name"])
    assert scaling["minReplicaCount"] >= 1


def test_the_docs_make_every_secret_that_is_used():
    used = {name for file in LISTED for name in re.findall(r"verbfleet-[a-z-]+", (FOLDER / file).read_text())}
    assert used == set(
        re.findall(r"secret generic (\S+)", (ROOT / "docs/operating/deploying.md").read_text())
    )
