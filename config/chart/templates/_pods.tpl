{{/* What the two Deployments have in common. These take (list $ COMPONENT). */}}

{{/* As JSON, the settings of a component's pods: its own where it has them, and else the chart's. */}}
{{- define "fit.podSettings" -}}
{{- $values := (first .).Values }}
{{- /* `helm upgrade --reuse-values` brings no value that is new since. */}}
{{- $settings := dict
  "podSecurityContext" (dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault"))
  "securityContext" (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) }}
{{- range $source := list $values (get $values (last .)) }}
{{- range list "podLabels" "podAnnotations" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "podSecurityContext" "securityContext" }}
{{- if hasKey $source . }}{{ $_ := set $settings . (get $source .) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* Takes (list $ COMPONENT ANNOTATIONS). */}}
{{- define "fit.podMetadata" -}}
{{- $settings := include "fit.podSettings" (initial .) | fromJson }}
{{- include "fit.objectMetadata" (concat (initial .) (list "" $settings.podLabels (merge (last .) ($settings.podAnnotations | default dict)))) }}
{{- end }}

{{- define "fit.podSpec" -}}
{{- $root := first . }}
{{- $settings := include "fit.podSettings" . | fromJson }}
{{- $replicas := dict "labelSelector" (dict "matchLabels" (include "fit.selectorLabels" . | fromYaml)) }}
{{- $apart := dict "weight" 100 "podAffinityTerm" (merge (dict "topologyKey" "kubernetes.io/hostname") $replicas) }}
{{- $affinity := dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) }}
{{- range $kind, $rules := $settings.affinity }}{{ $_ := set $affinity $kind $rules }}{{ end -}}
serviceAccountName: {{ include "fit.name" . }}
priorityClassName: {{ $settings.priorityClassName | default (include "fit.name" (list $root "critical")) | quote }}
# A Service named like an option would otherwise set its EXTENDER_* variable.
enableServiceLinks: false
securityContext: {{ $settings.podSecurityContext | default dict | toJson }}
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
nodeSelector: {{ $settings.nodeSelector | default dict | toJson }}
tolerations: {{ append ($settings.tolerations | default list) (dict "key" "fit-extender/managed" "operator" "Exists" "effect" "NoSchedule") | toJson }}
affinity: {{ toJson $affinity }}
{{- with $settings.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{ ternary . (merge dict . $replicas) (hasKey . "labelSelector") | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "fit.securityContext" -}}
securityContext: {{ (include "fit.podSettings" . | fromJson).securityContext | default dict | toJson }}
{{- end }}

{{/* Takes a list, and gives its items as those of a YAML list. */}}
{{- define "fit.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The rest take $. */}}
{{- define "fit.imageName" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "fit.image" -}}
image: {{ include "fit.imageName" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/*
Argo CD gives only the cluster's major and minor version. Plain `helm template` makes one up: that of the
Kubernetes client that helm was built with. It then also knows of no kinds, only of API groups.
*/}}
{{- define "fit.schedulerImage" -}}
{{- $image := .Values.scheduler.image }}
{{- $version := semver .Capabilities.KubeVersion.Version }}
{{- $tag := $image.tag | default (printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch) }}
{{- $helm := semver .Capabilities.HelmVersion.Version }}
{{- $madeUp := printf "v1.%d.0" (add $helm.Minor (ternary 15 34 (eq (int $helm.Major) 3))) }}
{{- if and (not $image.tag) (not $image.digest) (eq .Capabilities.KubeVersion.Version $madeUp) (not (.Capabilities.APIVersions.Has "apps/v1/Deployment")) }}
{{- fail (printf "the scheduler must have your cluster's version, but helm sees no cluster and assumes %s; give --kube-version, or set scheduler.image.tag" $madeUp) }}
{{- end }}
{{- $image.repository }}{{ if or $image.tag (not $image.digest) }}:{{ $tag }}{{ end }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}
