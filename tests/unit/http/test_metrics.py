import logging

from tests.builders import node, pod


def test_metrics_and_logs_tell_of_refusals_and_binds(serve, caplog):
    caplog.set_level(logging.INFO, "extender")
    served = serve(node(ratio=2), pod("small", 4))
    for _ in range(3):
        served.verdicts(pod("large", 40))
    served.bind("small", "node")
    assert caplog.messages == [
        "refused default/large on every node that was sent: 1 node overcommitment insufficient cpu",
        "bound default/small to node",
    ]
    metrics = served.client.get("/metrics").text
    assert {
        'extender_refusals_total{reason="insufficient_cpu"} 3.0',
        'extender_binds_total{outcome="bound"} 1.0',
        'extender_request_seconds_count{verb="filter"} 3.0',
        'extender_cpu_cores{kind="free"} 28.0',
        'extender_gpu_demand_devices{kind="needed"} 0.0',
        "extender_ready 1.0",
    } <= set(metrics.splitlines())
    assert "small" not in metrics


def test_each_loop_has_its_errors_and_its_last_success(serve):
    served = serve()
    served.runner.add("example", served.runner.stop)
    served.runner.run(served.runner.loops[0])
    assert {
        'extender_loop_errors_total{loop="example"} 0.0',
        'extender_loop_last_success_timestamp_seconds{loop="example"} 1.8e+09',
    } <= set(served.client.get("/metrics").text.splitlines())
