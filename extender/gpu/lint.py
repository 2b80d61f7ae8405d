"""Labels and annotations that do nothing, but were probably meant to ask for a GPU share."""

from collections.abc import Iterator
from difflib import get_close_matches

from extender.gpu.shares import FRACTION, MEMORY, SHARE_KEYS
from extender.kube.objects import Pod
from extender.text import quoted

# Real keys, but of something else.
_MIX_UPS = {"nvidia.com/gpu.memory": MEMORY, "kai.scheduler/gpu-fraction": FRACTION}


def lint(pod: Pod) -> Iterator[str]:
    notes = pod.metadata.annotations
    for key in notes:
        if right := _MIX_UPS.get(key) or _misspelt(key):
            yield f"the annotation {quoted(key)} does nothing; did you mean {right}?"
    for key in (FRACTION, MEMORY):
        if key in pod.metadata.labels and key not in notes:
            yield f"{key} does nothing as a label; make it an annotation"


def _misspelt(key: str) -> str | None:
    if key in SHARE_KEYS or not key.lower().startswith("gpu"):
        return None
    return next(iter(get_close_matches(key.lower(), SHARE_KEYS, n=1, cutoff=0.85)), None)
