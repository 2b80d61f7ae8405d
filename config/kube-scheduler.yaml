# kube-scheduler --config kube-scheduler.yaml, with `extender serve` beside it.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  # Outside a pod, name the credentials here; with --config, the scheduler ignores its --kubeconfig flag.
  # kubeconfig: /etc/kubernetes/scheduler.conf
  # Each retry of a refused pod is an API call. At the default 50 a second, a backlog holds up new pods.
  qps: 500
  burst: 500
extenders:
  # Keep this extender last: later ones would see only the nodes that it keeps. If an earlier one filters,
  # set percentageOfNodesToScore to 100, or what it leaves of a sample would look to us like all there is.
  - urlPrefix: http://127.0.0.1:8888
    # keep=100 passes on the 100 likeliest nodes, so that the scheduler scores no more.
    # Without from=scheduler, a call is taken for one by curl. We would then neither look beyond the
    # scheduler's sample of nodes, nor preempt, nor ask for nodes, nor hold room for a pod with volumes.
    filterVerb: filter?keep=100&from=scheduler
    prioritizeVerb: prioritize?from=scheduler
    # Filter runs ahead of earlier binds. Only the check at bind is exact.
    bindVerb: bind
    preemptVerb: preempt
    # Our scores are made for this weight, at which a step is worth 30 of the scheduler's points.
    weight: 3
    # With false, recent schedulers score every node as if it were empty.
    nodeCacheCapable: true
    # With true, a refused bind would be ignored too.
    ignorable: false
    # Longer than the 10 s that we wait for the API server.
    httpTimeout: 15s
