import json

import pytest

from extender.kube.metrics_api import PodMetrics, items_in
from tests.builders import pod_metrics

TRICKY = {"a": '"items":[},{"metadata":{'}


@pytest.mark.parametrize("size", [1, 7, 500, 10**6])
@pytest.mark.parametrize("style", [{"separators": (",", ":")}, {"indent": 2}], ids=["compact", "indented"])
@pytest.mark.parametrize("count", [0, 1, 20])
def test_a_list_reads_the_same_in_pieces_of_any_size(size, style, count):
    samples = (pod_metrics(f"p{n}", n / 4) for n in range(count))
    items = [
        {"metadata": each["metadata"] | {"labels": TRICKY}, "containers": each["containers"]}
        for each in samples
    ]
    data = json.dumps({"kind": "PodMetricsList", "metadata": {}, "items": items}, **style).encode()
    read = items_in((data[start : start + size] for start in range(0, len(data), size)), PodMetrics)
    assert [(each.full_name, each.used_milli) for each in read] == [
        (f"default/p{n}", n * 250) for n in range(count)
    ]
