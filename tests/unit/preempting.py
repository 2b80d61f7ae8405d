"""Asks /preempt as the scheduler would."""

from tests.builders import pod

PINNED_4 = pod("urgent", 4, pinned=True, priority=100)


def running(name, cpu=1, priority=0, **rest):
    return pod(name, cpu, on="node", priority=priority, **rest)


def preempt(served, asking, picked, host="node"):
    victims = {host: {"Pods": [{"UID": f"default/{name}"} for name in picked], "NumPDBViolations": 0}}
    answer = served.ask("/preempt", asking, NodeNameToMetaVictims=victims)["NodeNameToMetaVictims"].get(host)
    return answer and (
        [each["UID"].removeprefix("default/") for each in answer["Pods"]],
        answer["NumPDBViolations"],
    )
