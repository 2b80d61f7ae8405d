{{/* Most helpers take (list $ COMPONENT), where the component is "scheduler" or "webhook". */}}

{{- define "fit.name" -}}
{{ (first .).Release.Name | trunc 50 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "fit.labels" -}}
app.kubernetes.io/name: fit-extender
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "fit.clusterMetadata" -}}
name: {{ include "fit.name" . }}
labels:
  {{- include "fit.labels" . | nindent 2 }}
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
  {{- include "fit.metadata" . | nindent 2 }}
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
      {{- include "fit.labels" . | nindent 6 }}
{{- end }}

{{/* The next ones take $. This one is empty beside Katalyst, which raises nodes itself. */}}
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

{{- define "fit.podSpec" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "fit.name" . }}
priorityClassName: {{ include "fit.name" (list $root "critical") }}
# A Service named like an option would otherwise set its EXTENDER_* variable.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
nodeSelector: {{ toJson $root.Values.nodeSelector }}
tolerations: {{ append $root.Values.tolerations (dict "key" "fit-extender/managed" "operator" "Exists" "effect" "NoSchedule") | toJson }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "fit.labels" . | nindent 14 }}
{{- end }}

{{- define "fit.securityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "fit.imageName" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "fit.image" -}}
image: {{ include "fit.imageName" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}
