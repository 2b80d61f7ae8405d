"""How a share learns its cards: bind writes them to annotations, which its variables refer to."""

from collections.abc import Sequence

from extender.gpu.cards import Card
from extender.gpu.shares import Share, devices_key
from extender.kube import keys

DEVICES_VARIABLE = "NVIDIA_VISIBLE_DEVICES"
VARIABLES = {DEVICES_VARIABLE: keys.GPU_CARDS, "GPU_PORTION": keys.GPU_PORTION}


def annotations_for(share: Share, cards: Sequence[Card]) -> dict[str, str]:
    devices = ",".join(sorted(card.device for card in cards))
    millionths = min(card.size_of(share) * 10**6 // card.capacity for card in cards)
    notes = {keys.GPU_CARDS: devices, keys.GPU_PORTION: f"{millionths / 10**6:.6f}".rstrip("0").rstrip(".")}
    return notes | {devices_key(share.container): devices} if share.type == "nv-fractions" else notes
