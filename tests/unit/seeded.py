"""Random objects and events. A failure repeats with the seed in its test's name."""

from contextlib import suppress

from msgspec.structs import replace

from extender.errors import BindRefusedError
from tests.builders import POLICY, RATIO, gpu_node, holder, node, pod, pod_info, put, share

NAMES = [f"n{number}" for number in range(6)]


def random_node(rng, name):
    settings = {
        "cores": rng.choice([4, 16]),
        "ratio": rng.choice([None, 1.15, 2]),
        "policy": rng.choice([None, "static", "none"]),
    }
    if rng.random() < 0.1:
        return node(name, notes={RATIO: "x"})
    return (
        gpu_node(name, rng.choice([1, 2, 8]), rng.choice([None, 24576]), **settings)
        if rng.random() < 0.6
        else node(name, **settings)
    )


def random_pod(rng, name, bound):
    settings = {
        "cpu": rng.choice(["100m", "1", "1500m", "4"]),
        "pinned": rng.random() < 0.4,
        "priority": rng.randrange(3),
    }
    if bound:
        settings |= {"on": rng.choice(NAMES), "status": {"phase": rng.choice(["Running"] * 9 + ["Failed"])}}
    elif rng.random() < 0.3:
        settings["status"] = {"nominatedNodeName": rng.choice(NAMES)}
    if bound and rng.random() < 0.35:
        return holder(rng.choice([None, "GPU-0", "GPU-0", "GPU-1"]), settings["on"], 24576, name=name)
    if rng.random() < 0.5:
        return pod(name, gpus=1 if rng.random() < 0.05 else None, **settings)
    size = rng.choice(["0.1", "0.5", "0.75", "8192", "30000", "1.5"])
    return share(
        name,
        size,
        rng.choice([None, None, 2]),
        rng.choice([None, None, "1", "GPU-0", "GPU-0,GPU-1"]),
        **settings,
    )


def play(rng, state):
    """Applies 300 events of any kind in any order. Returns the objects that are left."""
    ledger, nodes, custom, pods, reserved = state.ledger, {}, {}, {}, {}
    for _ in range(300):
        host, name, event = rng.choice(NAMES), f"p{rng.randrange(30)}", rng.randrange(10)
        if event < 2:
            nodes[host] = random_node(rng, host)
            put(state, nodes[host])
        elif event == 2 and rng.random() < 0.5:
            nodes.pop(host, None)
            custom.pop(host, None)
            ledger.drop_node(host)
            state.custom_node_resources.drop(host)
        elif event == 2:
            custom[host] = {
                "kind": "CustomNodeResource",
                "metadata": {"name": host, "annotations": {POLICY: rng.choice(["static", "none"])}},
            }
            put(state, custom[host])
        elif event < 7:
            pods[name] = random_pod(rng, name, bound=rng.random() < 0.6)
            put(state, pods[name])
            if "nodeName" in pods[name]["spec"]:
                reserved.pop(name, None)
        elif event == 7:
            pods.pop(name, None)
            reserved.pop(name, None)
            ledger.drop_pod(f"default/{name}")
        elif event == 8 and "nodeName" not in pods.get(name, pod())["spec"]:
            asking = pod(name, rng.randrange(4))
            with suppress(BindRefusedError):
                if name in reserved:
                    ledger.correct_reservation(replace(pod_info(asking), node=host))
                else:
                    ledger.check_and_reserve(pod_info(asking), host)
                reserved[name] = asking | {"spec": asking["spec"] | {"nodeName": host}}
        else:
            reserved.pop(name, None)
            ledger.release(f"default/{name}")
            ledger.columns(NAMES, pod_info(share()))
    return [*nodes.values(), *custom.values(), *(pods | reserved).values()]


def scrambled(rng, data):
    position = rng.randrange(len(data))
    return (
        data[:position]
        + rng.choice([b"", b"\xff", b'"', b"{", b"[", b"\n", b"&a ", b"*a ", b"!!int ", b": "])
        + data[position + rng.randrange(3) :]
    )
