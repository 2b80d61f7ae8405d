{{/* Most helpers take (list $ COMPONENT), where the component is "scheduler" or "webhook". */}}

{{- define "fit.name" -}}
{{ (first .).Release.Name | trunc 50 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "fit.selectorLabels" -}}
app.kubernetes.io/name: fit-extender
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT NAME LABELS ANNOTATIONS). An object without a name is a pod's template. */}}
{{- define "fit.objectMetadata" -}}
{{- $values := (first .).Values }}
{{- with index . 2 -}}
name: {{ . }}
{{ end -}}
labels: {{ merge (include "fit.selectorLabels" (slice . 0 2) | fromYaml) (index . 3 | default dict) ($values.commonLabels | default dict) | toJson }}
{{- with merge dict (index . 4 | default dict) ($values.commonAnnotations | default dict) }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "fit.clusterMetadata" -}}
{{ include "fit.objectMetadata" (concat . (list (include "fit.name" .) dict dict)) }}
{{- end }}

{{- define "fit.metadata" -}}
{{ include "fit.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "fit.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "fit.name" . }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* A component's identity, and the budget that keeps one replica up during a drain. */}}
{{- define "fit.basics" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fit.objectMetadata" (concat . (list (include "fit.name" .) dict (get (first .).Values (last .)).serviceAccountAnnotations)) | nindent 2 }}
  namespace: {{ (first .).Release.Namespace | quote }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fit.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fit.selectorLabels" . | nindent 6 }}
{{- end }}

{{/* The rest take $. This one is empty beside Katalyst, which raises nodes itself. */}}
{{- define "fit.publishes" -}}
{{ if and .Values.webhook.enabled .Values.webhook.nodes }}true{{ end }}
{{- end }}

{{/* The user that `extender serve` acts as. */}}
{{- define "fit.publisher" -}}
{{- if .Values.scheduler.enabled -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "fit.name" (list . "scheduler") }}
{{- else -}}
{{ .Values.scheduler.user | default "system:kube-scheduler" }}
{{- end }}
{{- end }}

{{- define "fit.extenderSubjects" -}}
{{- if .Values.scheduler.enabled -}}
{{ include "fit.subjects" (list . "scheduler") }}
{{- else -}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ include "fit.publisher" . | quote }}}
{{- end }}
{{- end }}

{{/* The API version of the policy that keeps nodes' figures; empty when the webhook keeps them. */}}
{{- define "fit.policyVersion" -}}
{{- $keeper := .Values.webhook.nodeKeeper | default "auto" }}
{{- if and (include "fit.publishes" .) (ne $keeper "webhook") }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
v1beta1
{{- else if eq $keeper "policy" -}}
{{ ternary "v1" "v1beta1" (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fit.routesAll" -}}
{{ if (.Values.routing | default dict).allNamespaces }}
{{- if not .Values.webhook.enabled }}{{ fail "routing.allNamespaces needs webhook.enabled, since the webhook does the routing" }}{{ end -}}
true
{{- end }}
{{- end }}

{{- define "fit.webhookPort" -}}
{{ .Values.webhook.port | default 8443 | int }}
{{- end }}

{{- define "fit.webhookSecret" -}}
{{ .Values.webhook.existingSecret | default (include "fit.name" (list . "webhook")) }}
{{- end }}

{{- define "fit.runtimeClass" -}}
{{ ternary .Values.runtimeClass "nvidia" (hasKey .Values "runtimeClass") }}
{{- end }}

{{/* The other schedulers whose shares we take over, separated by commas. */}}
{{- define "fit.takeOverShares" -}}
{{ ternary .Values.takeOverShares (list "default-scheduler") (hasKey .Values "takeOverShares") | join "," }}
{{- end }}

{{/* In CEL, the annotations that we store on a node. */}}
{{- define "fit.recordKeys" -}}
['katalyst.kubewharf.io/original_allocatable_cpu', 'katalyst.kubewharf.io/original_capacity_cpu', 'fit-extender/raised']
{{- end }}
