{{- define "fit.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - {{ merge (dict "schedulerName" .Values.schedulerName) (.Values.scheduler.profile | default dict) | toJson }}
leaderElection:
  leaderElect: true
  resourceName: {{ .Values.schedulerName | quote }}
  resourceNamespace: {{ .Release.Namespace | quote }}
# The rest is config/kube-scheduler.yaml, which gives the reasons. A test holds the two equal.
clientConnection: {qps: 500, burst: 500}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter?keep=100&from=scheduler
    prioritizeVerb: prioritize?from=scheduler
    bindVerb: bind
    preemptVerb: preempt
    weight: 3
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 15s
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- if eq .Values.schedulerName "default-scheduler" }}
{{- fail "two schedulers would take the same pods: with schedulerName=default-scheduler, set scheduler.enabled=false" }}
{{- end }}
{{- $me := list . "scheduler" }}
{{ include "fit.basics" $me }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
data:
  kube-scheduler.yaml: |
    {{- include "fit.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "fit.selectorLabels" $me | nindent 6 }}
  template:
    metadata:
      {{- include "fit.podMetadata" (append $me (dict "checksum/config" (include "fit.schedulerConfig" . | sha256sum))) | nindent 6 }}
    spec:
      {{- include "fit.podSpec" $me | nindent 6 }}
      initContainers:
        - name: extender
          restartPolicy: Always
          {{- include "fit.image" . | nindent 10 }}
          args:
            - serve
            # For the kubelet and Prometheus. Only the scheduler, on loopback, may call the rest.
            - --listen=0.0.0.0:8888
            - --lease={{ .Release.Namespace }}/{{ .Values.schedulerName }}
            {{- if include "fit.publishes" . }}
            - --publish-allocatable
            {{- end }}
            - --helper-namespace={{ .Release.Namespace }}
            - {{ print "--helper-image=" (include "fit.imageName" .) | quote }}
            {{- if hasKey .Values "maxPlaceholders" }}
            - --max-placeholders={{ int .Values.maxPlaceholders }}
            {{- end }}
            - --runtime-class={{ include "fit.runtimeClass" . }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- include "fit.items" .Values.extender.extraArgs | nindent 12 }}
          env:
            # As variables, these also reach `kubectl exec ... -- extender explain`.
            - {name: EXTENDER_SCHEDULER_NAME, value: {{ .Values.schedulerName | quote }}}
            - {name: EXTENDER_ROUTES_ALL_NAMESPACES, value: {{ include "fit.routesAll" . | default "false" | quote }}}
            - {name: EXTENDER_TARGET_CPU_USAGE, value: {{ ternary .Values.targetCpuUsage 0.8 (hasKey .Values "targetCpuUsage") | quote }}}
            - {name: EXTENDER_GPU_POOL, value: {{ .Values.gpuPool | quote }}}
            - {name: EXTENDER_STRATEGY, value: {{ .Values.strategy }}}
            - {name: EXTENDER_SCALING_NAMESPACE, value: {{ .Values.scalingNamespace | quote }}}
            {{- include "fit.items" .Values.extender.extraEnv | nindent 12 }}
          ports:
            - {name: extender, containerPort: 8888}
          # The scheduler starts only once this passes.
          startupProbe:
            httpGet: {path: /readyz, port: 8888}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: 8888}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8888}
            timeoutSeconds: 3
          resources: {{ toJson .Values.extender.resources }}
          {{- include "fit.securityContext" $me | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: scheduler
          image: {{ include "fit.schedulerImage" . | quote }}
          command: [kube-scheduler]
          args:
            - --config=/etc/fit-extender/kube-scheduler.yaml
            {{- include "fit.items" .Values.scheduler.extraArgs | nindent 12 }}
          env: {{ .Values.scheduler.extraEnv | default list | toJson }}
          # The extender's: the Lease knows nothing of it, so a leader that has lost its extender must be stopped.
          livenessProbe:
            httpGet: {path: /readyz, port: 8888}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "fit.securityContext" $me | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/fit-extender, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "fit.name" $me }}}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- end }}
