{{- $me := list . "monitoring" }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fit-extender
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - port: extender
    {{- if .Values.webhook.enabled }}
    - port: webhook
      scheme: https
      # Its certificate names the Service, and Prometheus calls each pod.
      tlsConfig:
        serverName: {{ include "fit.name" (list . "webhook") }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ include "fit.name" (list . "webhook") }}, key: ca.crt}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  groups:
    - name: fit-extender
      rules:
        - alert: FitExtenderNotReady
          expr: extender_ready == 0
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "A replica has no current view of the cluster. Its /readyz says why."}
        {{- if and (include "fit.publishes" .) (not (include "fit.policyVersion" .)) }}
        - alert: FitExtenderWebhookDown
          expr: absent(extender_ready{namespace="{{ .Release.Namespace }}", container="webhook"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No webhook is ready, so the kubelets of raised nodes cannot update their status."}
        {{- end }}
        - alert: FitExtenderBindsFailing
          expr: rate(extender_binds_total{outcome="failed"}[5m]) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "The API server is not taking Bindings. The extender's log has its answers."}
        - alert: FitExtenderNodesOversubscribed
          expr: max(extender_oversubscribed_nodes) > 0
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "Nodes hold more than they offer. The command extender nodes lists them."}
{{- end }}
