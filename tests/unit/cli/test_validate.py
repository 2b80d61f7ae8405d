import json

import pytest

from tests.builders import RATIO, container, node, pod, share
from tests.unit.cli.test_commands import invoke

BAD, GOOD = share(size="1.5"), share()
NOTES = {"gpu-fraction": "1.5"}


def custom(kind, spec, notes=None, group="example.com"):
    return {
        "apiVersion": f"{group}/v1",
        "kind": kind,
        "metadata": {"name": "x", "annotations": notes},
        "spec": spec,
    }


def validate(tree, *flags):
    result = invoke("validate", "-", "-o", "json", *flags, input=json.dumps(tree))
    return json.loads(result.stdout) | {"exit": result.exit_code}


KINDS = {
    "a map of templates": (
        custom("PyTorchJob", {"specs": {"Worker": {"template": BAD}}}),
        " at spec.specs.Worker.template",
    ),
    "a list of them": (
        custom("RayCluster", {"groups": [{"template": GOOD}, {"template": BAD}]}),
        " at spec.groups[1].template",
    ),
    "a spec with annotations": (
        custom("InferenceService", {"predictor": {"annotations": NOTES, "containers": [container()]}}),
        " at spec.predictor",
    ),
    "annotations alone": (custom("Operator", {"worker": {"podAnnotations": NOTES}}), " at spec.worker"),
    "on the object itself": (custom("Notebook", {"template": pod()}, NOTES), ""),
    "one container": (
        custom("Workflow", {"templates": [{"metadata": {"annotations": NOTES}, "container": {}}]}),
        " at spec.templates[0]",
    ),
    "a built-in kind's name": (
        custom("Job", {"tasks": [{"template": BAD}]}, group="batch.volcano.sh"),
        " at spec.tasks[0].template",
    ),
    "Knative's Service": (
        custom("Service", {"template": BAD}, group="serving.knative.dev"),
        " at spec.template",
    ),
    "fields of another form": (
        custom("Job", {"template": share(size="1.5", priority="high")}),
        " at spec.template",
    ),
}


@pytest.mark.parametrize(("tree", "place"), KINDS.values(), ids=KINDS)
def test_a_bad_share_is_found_in_any_kind(tree, place):
    assert [(each["object"], each["code"]) for each in validate(tree)["problems"]] == [
        (f"{tree['kind']} x{place}", "fraction-value")
    ]
    if "priority" not in str(tree):
        assert (
            "invalid GPU annotations" in invoke("explain", "--demo", "-f", "-", input=json.dumps(tree)).stdout
        )


def test_containers_that_a_custom_kind_does_not_show_are_not_missed():
    notes = {"nvidia.com/container.model.gpu-memory.request": "2Gi"}
    assert validate(custom("InferenceService", {"predictor": {"annotations": notes}}))["problems"] == []


OWN_CARDS = [container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])]


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        (share(containers=OWN_CARDS), "sets NVIDIA_VISIBLE_DEVICES itself"),
        (share(schedulerName="kai-scheduler"), "ignored without spec.schedulerName: fit-scheduler"),
        (share(on="node"), "skips bind"),
        (node(ratio=150, policy="none"), "likely a slip"),
        (node(notes={RATIO: "1,5"}, policy="none"), "'1,5'"),
        (custom("Notebook", {"template": pod()}, {"gpu-fraction": "0.5"}), "put it in spec.template"),
        (custom("Workflow", {"template": share(size="{{inputs.size}}")}), "filled in later"),
    ],
)
def test_warnings_fail_only_when_strict(tree, words):
    lenient, strict = validate(tree), validate(tree, "--strict")
    assert (lenient["exit"], strict["exit"], words in lenient["warnings"][0]["message"]) == (0, 1, True)


def test_the_webhooks_settings_can_be_given():
    assert (
        validate(share(schedulerName="kai-scheduler"), "--take-over-shares=kai-scheduler")["warnings"] == []
    )


@pytest.mark.parametrize("text", ["", "# a comment\n---\n", "replicas: 2\n"])
def test_input_without_objects_fails(text):
    result = invoke("validate", "-", input=text)
    assert (result.exit_code, result.stdout, "nothing was checked" in result.stderr) == (2, "", True)


def test_a_folder(tmp_path):
    files = {
        "apps/deep/bad.YML": json.dumps(BAD),
        "good.json": json.dumps(GOOD),
        "empty.yaml": "",
        "README.md": "a: b: c",
        ".git/config.yaml": "{",
        "chart/Chart.yaml": "apiVersion: v2\nname: chart",
        "chart/templates/pod.yaml": "kind: Pod\n{{ include 'x' }}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = invoke("validate", tmp_path, tmp_path / "README.md")
    assert (result.exit_code, result.stderr.count("passed over")) == (1, 4)
    assert result.stdout.endswith("checked: 2, problems: 1\n")
    for broken in ("kind: Pod\n  metadata: [", "metadata: {name: no-kind}"):
        (tmp_path / "broken.yaml").write_text(broken)
        assert invoke("validate", tmp_path).exit_code == 2
