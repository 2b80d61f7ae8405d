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
    {{- include "fit.selectorLabels" $me | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  {{- if .Values.webhook.hostNetwork }}
  # A node has the port only once, and there may be no node to spare.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fit.selectorLabels" $me | nindent 6 }}
  template:
    metadata:
      {{- include "fit.podMetadata" (append $me dict) | nindent 6 }}
    spec:
      {{- include "fit.podSpec" $me | nindent 6 }}
      automountServiceAccountToken: false
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: webhook
          {{- include "fit.image" . | nindent 10 }}
          args:
            - webhook
            - --listen=0.0.0.0:{{ include "fit.webhookPort" . }}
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
            {{- if include "fit.routesAll" . }}
            - --routes-all-namespaces
            {{- end }}
            {{- include "fit.items" .Values.webhook.extraArgs | nindent 12 }}
          env: {{ .Values.webhook.extraEnv | default list | toJson }}
          ports:
            - {name: webhook, containerPort: {{ include "fit.webhookPort" . }}}
          # With no CPU request it is slow on a hot node, where a restart would only make that worse.
          # So it has no liveness probe either. gunicorn replaces a worker that hangs.
          startupProbe:
            httpGet: {path: /healthz, port: {{ include "fit.webhookPort" . }}, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: {{ include "fit.webhookPort" . }}, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          lifecycle:
            # Until the API server has stopped sending to this replica.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.webhook.resources }}
          {{- include "fit.securityContext" $me | nindent 10 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/fit-extender, readOnly: true}
            - {name: helpers, mountPath: /etc/fit-extender-helpers, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: {{ include "fit.webhookSecret" . }}}
        - name: helpers
          configMap: {name: {{ .Values.schedulerName }}-helpers}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- end }}
