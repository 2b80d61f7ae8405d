"""`extender hold`, which is all that a holder runs: it prints which card it was given, and waits."""

import os
import signal
from contextlib import suppress

import msgspec
import pynvml

from extender.gpu.handover import DEVICES_VARIABLE
from extender.gpu.holders import CDI_PREFIX, Report, uuid_in
from extender.kube.quantities import MIB
from extender.text import quoted


def run() -> None:
    # It keeps its card for its whole grace period, so that the extender can act before the card is free.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print(msgspec.json.encode(report()).decode(), flush=True)
    while True:
        signal.pause()


def report() -> Report:
    """The card is named as the device plugin passed it to us, which is the way that works on this node."""
    given = os.environ.get(DEVICES_VARIABLE, "void")
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
        return Report(error="the device plugin shares this card by MPS")
    if given.startswith("MIG-"):
        return Report(error="the device plugin offers MIG devices, not cards")
    if given.startswith("/"):
        return Report(error="the device plugin passes cards as volume mounts, which a share cannot be given")
    try:
        found = _ask_driver()
    except pynvml.NVMLError as error:
        if uuid_in(given):
            return Report(given)
        return Report(error=f"{DEVICES_VARIABLE} is {quoted(given)}, and NVML fails: {error}")
    # CDI sets the variable to void, so that the older mechanism adds nothing.
    prefix = CDI_PREFIX if given == "void" and found.card else ""
    return msgspec.structs.replace(found, card=prefix + found.card)


def _ask_driver() -> Report:
    pynvml.nvmlInit()
    try:
        if (count := pynvml.nvmlDeviceGetCount()) != 1:
            return Report(error=f"it sees {count} cards, where it asked for one")
        card = pynvml.nvmlDeviceGetHandleByIndex(0)
        with suppress(pynvml.NVMLError):  # Most models have no MIG.
            if pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
                return Report(error="the card is in MIG mode")
        if pynvml.nvmlDeviceGetComputeMode(card) != pynvml.NVML_COMPUTEMODE_DEFAULT:
            return Report(error="the card's compute mode allows only one process")
        memory_bytes = 0
        with suppress(pynvml.NVMLError):  # Some share the machine's memory.
            memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(card).total
        return Report(pynvml.nvmlDeviceGetUUID(card), memory_bytes // MIB)
    finally:
        pynvml.nvmlShutdown()
