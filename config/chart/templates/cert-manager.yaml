{{- if and .Values.webhook.enabled .Values.webhook.certManager }}
{{- $name := include "fit.name" (list . "webhook") }}
{{- $ca := include "fit.name" (list . "ca") }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fit.metadata" (list . "root") | nindent 2 }}
spec:
  selfSigned: {}
---
# A CA of its own, so that a renewal does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fit.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $ca }}
  secretName: {{ $ca }}
  duration: 87600h
  issuerRef: {name: {{ include "fit.name" (list . "root") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fit.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $ca }}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fit.metadata" (list . "webhook") | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {name: {{ $ca }}}
{{- end }}
