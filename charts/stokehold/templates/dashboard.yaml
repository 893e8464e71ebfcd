{{- $values := .Values.grafanaDashboard | default dict }}
{{- if $values.enabled }}
{{- $labels := merge (dict) ($values.labels | default dict) (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print .Release.Name "-dashboard" | quote }}
  namespace: {{ $values.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "stokehold.labels" (list . $labels "manager") | nindent 4 }}
  {{- with $values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  stokehold.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
