{{- $settings := .Values.networkPolicy | default dict }}
{{- if $settings.enabled }}
{{- $policies := dict }}
{{- if .Values.scheduler.enabled }}
{{- $_ := set $policies "scheduler" (dict "port" 8888 "from" $settings.metricsFrom) }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $_ := set $policies "webhook" (dict "port" (include "fit.webhookPort" . | int) "from" $settings.webhookFrom) }}
{{- end }}
{{- range $component, $allowed := $policies }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fit.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fit.selectorLabels" (list $ $component) | nindent 6 }}
  # The webhook calls nobody. The scheduler calls the API server, whose address the chart cannot know.
  policyTypes: [Ingress{{ if eq $component "webhook" }}, Egress{{ end }}]
  ingress:
    - ports: [{port: {{ $allowed.port }}}]
      from: {{ $allowed.from | default list | toJson }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fit.metadata" (list . "holders") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {fit-extender/holder: "true"}
  policyTypes: [Ingress, Egress]
{{- end }}
