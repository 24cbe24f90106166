import copy

import kubernetes_validate
import pydantic
import pytest
from cloudcoil.models.keda.v1alpha1 import ScaledObject

from deploy.tests.rendering import DOCUMENTED, TARGETS, by_name, rendered

OLDEST_KUBERNETES = "1.30"
# KEDA's schema takes any key in a trigger, and KEDA ignores one that it does not know. These are the keys of
# `temporalMetadata` in KEDA 2.17's pkg/scalers/temporal.go, less those for versioning, which later releases drop.
TEMPORAL_TRIGGER_KEYS = {
    *("endpoint", "namespace", "taskQueue", "queueTypes", "targetQueueSize", "activationTargetQueueSize"),
    *("endpointFromEnv", "namespaceFromEnv", "taskQueueFromEnv", "apiKeyFromEnv", "minConnectTimeout", "unsafeSsl"),
}


def validate(resource):
    """A kind that has no schema is an error too."""
    if resource["kind"] == "ScaledObject":
        ScaledObject.model_validate(resource, extra="forbid", by_name=False)
        for trigger in resource["spec"]["triggers"]:
            assert trigger["type"] == "temporal"
            assert trigger["metadata"].keys() <= TEMPORAL_TRIGGER_KEYS
    else:
        kubernetes_validate.validate(resource, OLDEST_KUBERNETES, strict=True)


def pods(target):
    return {name: deployment["spec"]["template"] for name, deployment in by_name(target, "Deployment").items()}


def selected(target, labels):
    return [name for name, pod in pods(target).items() if labels.items() <= pod["metadata"]["labels"].items()]


@pytest.mark.parametrize("target", TARGETS)
def test_every_resource_fits_its_schema(target):
    assert {"turnstep-worker", "turnstep-server"} <= pods(target).keys()
    for resource in rendered(target):
        validate(resource)


@pytest.mark.parametrize("kind", ["Deployment", "ScaledObject"])
@pytest.mark.parametrize("mistake", [{"replicsa": 2}, {"replicas": "two"}, {"minReplicaCount": "two"}])
def test_validation_refuses_a_misspelt_or_mistyped_field(kind, mistake):
    resource = copy.deepcopy(by_name(DOCUMENTED, kind)["turnstep-worker"])
    resource["spec"] |= mistake
    with pytest.raises((kubernetes_validate.ValidationError, pydantic.ValidationError)):
        validate(resource)


def test_validation_refuses_a_key_that_the_temporal_scaler_does_not_read():
    resource = copy.deepcopy(by_name(DOCUMENTED, "ScaledObject")["turnstep-worker"])
    resource["spec"]["triggers"][0]["metadata"]["queueName"] = "turnstep"
    with pytest.raises(AssertionError, match="queueName"):
        validate(resource)


@pytest.mark.parametrize("target", TARGETS)
def test_each_selector_finds_the_pods_of_its_own_name_and_no_others(target):
    for kind in ("Deployment", "PodDisruptionBudget", "Service"):
        for name, resource in by_name(target, kind).items():
            selector = resource["spec"]["selector"]
            assert selected(target, selector.get("matchLabels", selector)) == [name]
    assert by_name(target, "PodDisruptionBudget").keys() == pods(target).keys() - {"turnstep-valkey"}


@pytest.mark.parametrize("target", TARGETS)
def test_every_pod_is_confined_and_no_secret_is_written_down(target):
    assert not by_name(target, "Secret")
    for pod in pods(target).values():
        [container] = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_workers_grace_period_outlasts_its_drain(target):
    for spec in (pod["spec"] for name, pod in pods(target).items() if "worker" in name):
        [drain] = [each["value"] for each in spec["containers"][0]["env"] if each["name"] == "TURNSTEP_DRAIN_SECONDS"]
        assert spec["terminationGracePeriodSeconds"] >= int(drain) + 30


def test_keda_follows_each_backlog_and_alone_sets_the_replicas():
    [settings] = [each["data"] for name, each in by_name(DOCUMENTED, "ConfigMap").items() if "settings" in name]
    followed = {}
    for scaled in by_name(DOCUMENTED, "ScaledObject").values():
        name, [trigger] = scaled["spec"]["scaleTargetRef"]["name"], scaled["spec"]["triggers"]
        followed[name] = settings[trigger["metadata"]["taskQueueFromEnv"]], trigger["metadata"]["queueTypes"]
        assert "replicas" not in by_name(DOCUMENTED, "Deployment")[name]["spec"]
    assert followed == {
        "turnstep-worker": ("turnstep", "workflow,activity"),
        "turnstep-worker-selections": ("turnstep-selections", "activity"),
    }
