{{- if dig "check" "enabled" true .Values.AsMap }}
{{- $resources := dig "check" "resources" dict .Values.AsMap | default .Values.agent.resources }}
{{- $settings := include "stokehold.settings" . }}
{{- /* A Job cannot be changed, so its name follows from all that it is made of. */}}
{{- $values := ternary (omit .Values "controller") .Values (empty (include "stokehold.controller" .)) }}
{{- $values = omit $values "prometheusRule" "grafanaDashboard" }}
{{- $name := printf "%s-check-%s" (trunc 47 .Release.Name) (list $values .Chart.Version | toJson | sha256sum | trunc 8) }}
# Has the new image read the new settings, before an upgrade replaces anything.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "stokehold.labels" (list . dict "check") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        # A mesh's sidecar would keep the Job from ending.
        {{- include "stokehold.labels" (list . (merge (dict "sidecar.istio.io/inject" "false") (.Values.manager.podLabels | default dict)) "check") | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled
        stokehold/settings: {{ $settings | quote }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- /* The manager's affinity may be one that only a single pod can meet. */}}
      {{- include "stokehold.pod" (list . (omit .Values.manager "affinity")) | nindent 6 }}
      {{- /* stoke reads its options in order, and stops at --help. */}}
      {{- $parsers := dict "manager" .Values.manager.args "pod-agent" .Values.agent.args }}
      {{- if or .Values.manager.args .Values.agent.args }}
      initContainers:
        {{- range $command, $args := $parsers }}
        - name: {{ $command }}-args
          {{- include "stokehold.container" (list $ $resources 100) | nindent 10 }}
          command: {{ concat (list "stoke" $command) ($args | default list) (list "--help") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: check
          {{- include "stokehold.container" (list . $resources 100) | nindent 10 }}
          command: [stoke, check, /etc/stokehold/values.yaml]
          volumeMounts:
            - {name: settings, mountPath: /etc/stokehold, readOnly: true}
      volumes:
        - name: settings
          projected:
            sources:
              - downwardAPI:
                  items:
                    - path: values.yaml
                      fieldRef: {fieldPath: "metadata.annotations['stokehold/settings']"}
              {{- with include "stokehold.tlsSecret" . }}
              # The pod cannot start while one of these is missing.
              - secret:
                  name: {{ . | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
              {{- end }}
{{- end }}
