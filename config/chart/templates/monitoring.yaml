{{- $me := list . "monitoring" }}
{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "fit.objectMetadata" (concat $me (list (include "fit.name" $me) .Values.monitoring.labels dict)) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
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
          secret: {name: {{ include "fit.webhookSecret" . }}, key: ca.crt}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fit.objectMetadata" (concat $me (list (include "fit.name" $me) .Values.monitoring.labels dict)) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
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
        {{- if .Values.scheduler.enabled }}
        - alert: FitExtenderNoLeader
          expr: absent(extender_leader{namespace="{{ .Release.Namespace }}"} == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No scheduler replica holds the Lease, so none of its pods are placed."}
        {{- end }}
        - alert: FitExtenderPodsPending
          expr: max(extender_refused_pods) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Our rules keep pods Pending. Their NearestMiss events and kubectl fit explain say why."}
        - alert: FitExtenderNodeBelowRequests
          expr: max(extender_nodes_below_requests) > 0
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "A node has less CPU than its pods request, and a kubelet restart would fail some. kubectl fit nodes names it."}
        - alert: FitExtenderNodesRunHot
          expr: max(extender_lowered_nodes) > 0
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "Nodes use more CPU than their ratio allows for. kubectl fit nodes names them, and their pods may be slow."}
        - alert: FitExtenderLoadUnknown
          expr: max(extender_unmeasured_nodes and extender_leader == 1) > 0
          for: 30m
          labels: {severity: info}
          annotations: {summary: "The metrics API tells nothing new of some raised nodes, so their ratios cannot follow the load."}
        - alert: FitExtenderBindsFailing
          expr: rate(extender_binds_total{outcome="failed"}[5m]) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "The API server is not taking Bindings. The extender's log has its answers."}
        - alert: FitExtenderNodesOversubscribed
          expr: max(extender_oversubscribed_nodes) > 0
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "Nodes hold more than they offer. kubectl fit nodes lists them."}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
# Grafana's sidecar loads the ConfigMaps that have this label.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $labels := merge dict (.Values.monitoring.labels | default dict) (dict "grafana_dashboard" "1") }}
  {{- include "fit.objectMetadata" (concat $me (list (include "fit.name" (list . "dashboard")) $labels dict)) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
data:
  fit-extender.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
