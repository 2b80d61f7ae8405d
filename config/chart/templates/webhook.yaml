{{- if .Values.webhook.enabled }}
{{- $me := list . "webhook" }}
{{- $class := include "fit.runtimeClass" . }}
{{- /* Until the extender has looked, the webhook goes by what helm sees. Away from a cluster, that is nothing. */}}
{{- $missing := and $class (lookup "v1" "Namespace" "" "kube-system") (not (lookup "node.k8s.io/v1" "RuntimeClass" "" $class)) }}
{{ include "fit.basics" $me }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  selector:
    {{- include "fit.labels" $me | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels:
      {{- include "fit.labels" $me | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fit.labels" $me | nindent 8 }}
    spec:
      {{- include "fit.podSpec" $me | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: webhook
          {{- include "fit.image" . | nindent 10 }}
          args:
            - webhook
            - --listen=0.0.0.0:8443
            - --tls-cert=/etc/fit-extender/tls.crt
            - --tls-key=/etc/fit-extender/tls.key
            - --scheduler-name={{ .Values.schedulerName }}
            - {{ print "--publisher=" (include "fit.publisher" .) | quote }}
            - --take-over-shares={{ include "fit.takeOverShares" . }}
            {{- if $class }}
            - --runtime-class={{ if not $missing }}{{ $class }}{{ end }}
            - --runtime-class-file=/etc/fit-extender-helpers/runtime-class
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
          ports:
            - {name: webhook, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: 8443, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8443, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 3
          lifecycle:
            # Until the API server has stopped sending to this replica.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.webhook.resources }}
          {{- include "fit.securityContext" . | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/fit-extender, readOnly: true}
            - {name: helpers, mountPath: /etc/fit-extender-helpers, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: {{ include "fit.name" $me }}}
        - name: helpers
          configMap: {name: {{ .Values.schedulerName }}-helpers}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- end }}
