"""`extender hold`, with NVIDIA's own Python binding on a stand-in for the driver's library."""

import json
import shutil
import subprocess

import pytest

from tests.harness.processes import EXTENDER, Process

UUID, CDI = "GPU-5e1f-00aa", "k8s.device-plugin.nvidia.com/gpu="
LIBRARY = """
#include <stdlib.h>
#include <string.h>
static int number(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
int nvmlInitWithFlags(unsigned flags) { return number("INIT_ERROR", 0); }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = number("CARDS", 1); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card) { *card = (void *)1; return 0; }
int nvmlDeviceGetMigMode(void *card, unsigned *now, unsigned *next) { *now = 1; return number("MIG_ERROR", 3); }
int nvmlDeviceGetComputeMode(void *card, int *mode) { *mode = number("COMPUTE_MODE", 0); return 0; }
int nvmlDeviceGetMemoryInfo(void *card, unsigned long long *bytes) { *bytes = 85520809984; return 0; }
int nvmlDeviceGetUUID(void *card, char *text, unsigned size) { strncpy(text, "GPU-5e1f-00aa", size); return 0; }
"""
NO_DRIVER = {"INIT_ERROR": "9"}
CASES = {
    "by variable": (UUID, {}, {"card": UUID, "memory_mib": 81559}),
    "by index": ("3", {}, {"card": UUID, "memory_mib": 81559}),
    "by CDI": ("void", {}, {"card": CDI + UUID, "memory_mib": 81559}),
    "by variable, with no driver": (UUID, NO_DRIVER, {"card": UUID}),
    "by CDI, with no driver": ("void", NO_DRIVER, "NVML fails: Driver Not Loaded"),
    "by volume mounts": ("/var/run/nvidia-container-devices", {}, "volume mounts"),
    "every card": ("void", {"CARDS": "8"}, "sees 8 cards"),
    "a MIG device": ("MIG-5e1f", {}, "MIG devices"),
    "MIG by CDI": ("void", {"MIG_ERROR": "0"}, "MIG mode"),
    "MPS": (UUID, {"CUDA_MPS_PIPE_DIRECTORY": "/mps"}, "MPS"),
    "exclusive": (UUID, {"COMPUTE_MODE": "3"}, "only one process"),
}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    folder = tmp_path_factory.mktemp("driver")
    command = "cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libnvidia-ml.so.1"
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(("given", "variables", "expected"), CASES.values(), ids=CASES)
def test_what_a_holder_reports(driver, given, variables, expected):
    with Process([EXTENDER, "hold"], driver | variables | {"NVIDIA_VISIBLE_DEVICES": given}) as holder:
        report = json.loads(holder.wait_until(holder.log))
    assert report == expected if isinstance(expected, dict) else expected in report["error"]
