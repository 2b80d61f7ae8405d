"""A stand-in for Cluster Autoscaler and Karpenter, neither of which can run here.

Like them, it looks at every Unschedulable pod of any scheduler, and calls no extender. Where they run the
scheduler's plugins in their own process, it gives a copy of the pod to a stock scheduler.
"""

from itertools import count

from tests.harness.audit import milli
from tests.harness.cluster import refusal_of
from tests.harness.processes import wait_for

CORES = 16


class Autoscaler:
    def __init__(self, installation, **template):
        self._installation, self._cluster, self._template = installation, installation.cluster, template
        self._numbers, self.added = count(), []

    def run_once(self):
        """Adds one node, if some pod fits none that exists and would fit the template."""
        pods = self._cluster.get("/api/v1/pods")["items"]
        for each in (each for each in pods if refusal_of(each) and "nodeName" not in each["spec"]):
            if self._fits_the_template(each["spec"]) and not self._fits_a_node(each["spec"]):
                self.added.append(f"new-{len(self.added)}")
                self._installation.add_node(self.added[-1], cores=CORES, **self._template)
                return True
        return False

    def _fits_the_template(self, spec):
        cpu = milli(spec["containers"][0]["resources"]["requests"]["cpu"])
        return (
            cpu <= CORES * 1000
            and spec.get("nodeSelector", {}).items() <= self._template.get("labels", {}).items()
        )

    def _fits_a_node(self, spec):
        name = f"simulated-{next(self._numbers)}"
        self._cluster.create(
            {"kind": "Pod", "metadata": {"name": name}, "spec": spec | {"schedulerName": "stock"}}
        )
        wait_for(lambda: name in self._cluster.placements() or self._cluster.refusal(name))
        fits = name in self._cluster.placements()
        self._cluster.delete_pod(name)
        return fits
