import pytest

from tests.builders import container, pod

F, M, N, NAME = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices", "gpu-fraction-container-name"
REQUEST, LIMIT = "nvidia.com/container.main.gpu-memory.request", "nvidia.com/container.main.gpu-memory.limit"
CAP = "kai.scheduler/container.main.gpu-memory.portion.limit"
GIB = 2**30
PROBLEMS = [
    ({F: "1.5"}, ["fraction-value"]),
    ({F: "NaN", REQUEST: "1Gi"}, ["fraction-value"]),
    ({M: "2Gi"}, ["memory-value"]),
    ({F: "0.5", N: ""}, ["device-count-value"]),
    ({N: "2"}, ["device-count-alone"]),
    ({"nvidia.com/container.main.gpus.devices": "0"}, ["container-key"]),
    ({F: "0.5", "nvidia.com/container.main.gpu-compute.mode": "fast"}, ["compute-value"]),
    ({F: "0.5", "nvidia.com/container.main.gpu-compute.request": "2"}, ["compute-value"]),
    ({REQUEST: "0"}, ["container-memory-value"]),
    ({REQUEST.replace("main", "ghost"): "1Gi"}, ["unknown-container"]),
    ({F: "0.5", NAME: "ghost"}, ["unknown-container"]),
    ({REQUEST: "2Gi", LIMIT: "1Gi"}, ["request-over-limit"]),
    ({REQUEST: "1Gi", LIMIT.replace("main", "side"): "1Gi"}, ["several-containers"]),
    ({REQUEST: "1Gi", NAME: "side"}, ["container-name-mismatch"]),
    ({F: "0.5", LIMIT: "1Gi"}, ["limit-conflict"]),
    ({F: "0.5", M: "1024"}, ["fraction-and-memory"]),
    ({M: "1000", REQUEST: "1Gi"}, ["memory-mismatch"]),
    ({CAP: "0.5"}, ["portion-limit-alone"]),
    ({F: "0.5", CAP: "0.6", CAP.replace("main", "side"): "0.6"}, ["portion-limit-container"]),
    ({F: "0.5", CAP: "0.600001"}, ["portion-limit-digits"]),
    ({F: "0.5", CAP: "1"}, ["portion-limit-value"]),
    ({F: "0.5", CAP: "0.5"}, ["portion-limit-too-low"]),
    (
        {F: "2", M: "x", N: "0"},
        ["fraction-value", "memory-value", "device-count-value", "fraction-and-memory"],
    ),
]


def validate(serve, notes, **fields):
    tree = pod(notes=notes, containers=[container(), container(name="side")], **fields)
    return serve().client.post("/validate", json=tree).json


@pytest.mark.parametrize(("notes", "codes"), PROBLEMS, ids=[codes[0] for _, codes in PROBLEMS])
def test_every_problem_names_its_annotation_and_value(serve, notes, codes):
    answer = validate(serve, notes)
    assert (answer["valid"], answer["request"]) == (False, None)
    assert [problem["code"] for problem in answer["problems"]] == codes
    for problem in answer["problems"]:
        assert any(
            key in problem["message"] and repr(value) in problem["message"] for key, value in notes.items()
        )


def test_a_gpu_limit_conflicts_even_if_zero_and_on_an_init_container(serve):
    answer = validate(serve, {F: "0.5"}, initContainers=[container(name="init", gpus=0)])
    assert [problem["code"] for problem in answer["problems"]] == ["whole-gpu-conflict"]


def test_a_quantity_in_gpu_memory_is_turned_into_mib(serve):
    assert "like 3072" in validate(serve, {M: "3Gi"})["problems"][0]["message"]


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ({F: "", M: ""}, None),
        ({F: ".25", N: "+2", CAP: "0.5"}, ("portion", 0.25, None, None, 2)),
        (
            {F: "0.5", "nvidia.com/container.main.gpu-compute.mode": "sm-sharing"},
            ("portion", 0.5, None, None, 1),
        ),
        ({M: "1024"}, ("memory", None, GIB, None, 1)),
        ({M: str(2**64 - 1)}, ("memory", None, 2**63 - 1, None, 1)),
        ({LIMIT: "2Gi"}, ("nv-fractions", None, 2 * GIB, 2 * GIB, 1)),
        ({REQUEST: "1Gi", F: "0.5"}, ("nv-fractions", None, GIB, None, 1)),
    ],
)
def test_valid_requests(serve, notes, expected):
    request = expected and dict(
        zip(("type", "portion", "memory_bytes", "limit_bytes", "devices"), expected, strict=True)
    )
    assert validate(serve, notes) == {"valid": True, "problems": [], "request": request}
