"""A holder is a pod of ours that requests one GPU, so that the device plugin sets a card aside for shares."""

import re

from msgspec import Struct

from extender.kube import keys
from extender.kube.objects import Pod
from extender.kube.quantities import INT64_MAX, MIB, whole_number

# How NVIDIA's device plugin names a card in the Container Device Interface.
CDI_PREFIX = "k8s.device-plugin.nvidia.com/gpu="
# Above what it uses, so that a kubelet that is short of memory evicts it last.
HOLDER_MEMORY_BYTES = 64 * MIB
_DEVICE = re.compile(rf"(?:{re.escape(CDI_PREFIX)})?(GPU-[-0-9A-Za-z]{{1,64}})")
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


class Report(Struct, frozen=True, omit_defaults=True):
    """The one line that a holder prints."""

    card: str = ""
    memory_mib: int = 0
    error: str = ""


class Holder(Struct, frozen=True, gc=False):
    uid: str
    node: str  # the one that it was made for
    device: str = ""  # what names its card to the container runtime; empty until it has reported
    memory_bytes: int = 0
    # The node's allocatable GPUs when this card was last known to be among the healthy ones.
    healthy_gpus: int = 0
    health: str = ""  # only where the kubelet reports it
    # How many cards the node has, if a second holder of this card has shown that it offers time slices.
    node_cards: int = 0
    leaving: bool = False
    running: bool = False
    trouble: str = ""  # why its container does not start

    @property
    def card(self) -> str:
        return uuid_in(self.device)


def uuid_in(device: str) -> str:
    """Empty if this names no card."""
    return match[1] if (match := _DEVICE.fullmatch(device)) else ""


def holder_of(pod: Pod) -> Holder | None:
    if keys.HOLDER not in pod.metadata.labels:
        return None
    notes, statuses = pod.metadata.annotations, pod.status.container_statuses
    devices = (one for each in statuses for kind in each.allocated_resources_status for one in kind.resources)
    waits = (each.state.waiting for each in statuses if each.state.waiting)
    return Holder(
        uid=pod.metadata.key,
        node=pod.spec.node_name or notes.get(keys.HOLDER_NODE, ""),
        device=notes[keys.CARD] if uuid_in(notes.get(keys.CARD, "")) else "",
        memory_bytes=(whole_number(notes.get(keys.CARD_MEMORY, ""), highest=INT64_MAX // MIB) or 0) * MIB,
        healthy_gpus=whole_number(notes.get(keys.HEALTHY_GPUS, "")) or 0,
        health=next((each.health for each in devices), ""),
        node_cards=whole_number(notes.get(keys.NODE_CARDS, "")) or 0,
        leaving=bool(pod.metadata.deletion_timestamp),
        running=pod.status.phase == "Running",
        trouble=next(
            (f"{each.reason}: {each.message}" for each in waits if each.reason not in _ON_ITS_WAY), ""
        ),
    )
