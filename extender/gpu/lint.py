"""Labels and annotations that do nothing, but were probably meant to ask for a GPU share."""

from collections.abc import Iterator
from difflib import get_close_matches

from extender.gpu.shares import FRACTION, MEMORY, SHARE_KEYS, is_compute_key, read_share
from extender.kube.keys import GPU_CARDS
from extender.kube.objects import Pod
from extender.text import quoted

# Real keys, but of something else.
_MIX_UPS = {"nvidia.com/gpu.memory": MEMORY} | {f"kai.scheduler/{key}": key for key in SHARE_KEYS}
SKIPS_BIND = "a pod with spec.nodeName skips bind, so its GPU share gets no card; use a node selector"


def lint(pod: Pod) -> Iterator[str]:
    notes = pod.metadata.annotations
    for key in notes:
        if right := _MIX_UPS.get(key) or _misspelt(key):
            yield f"the annotation {quoted(key)} does nothing; did you mean {right}?"
        if is_compute_key(key):
            yield f"fit-extender does not apply {quoted(key)}; only NVIDIA's enforcer does"
    for key in (FRACTION, MEMORY):
        if key in pod.metadata.labels and key not in notes:
            yield f"{key} does nothing as a label; make it an annotation"
    share = read_share(pod)[0]
    if notes.get("mps") == "true" and not share:
        yield f"the annotation mps does nothing without a share; add {FRACTION} or {MEMORY}"
    if share and pod.spec.node_name and GPU_CARDS not in notes:
        yield SKIPS_BIND


def _misspelt(key: str) -> str | None:
    if key in SHARE_KEYS or not key.lower().startswith("gpu"):
        return None
    return next(iter(get_close_matches(key.lower(), SHARE_KEYS, n=1, cutoff=0.85)), None)
