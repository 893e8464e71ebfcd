{{- $values := .Values.prometheusRule | default dict }}
{{- if $values.enabled }}
{{- /* Each release has rules of its own, so that it is missed when it has no target, and no alert comes twice. */}}
{{- $own := printf "job=%q, namespace=%q" .Release.Name .Release.Namespace }}
{{- $file := .Files.Get "files/alerts.yaml" | replace `job=~"stokehold.*"` $own }}
{{- $start := "\n      - alert: " }}
{{- $parts := splitList $start $file }}
{{- $without := $values.without | default list }}
{{- range $without }}
{{- if not (contains (print $start . "\n") $file) }}
{{- fail (printf "prometheusRule.without names %s, which is not an alert of files/alerts.yaml" .) }}
{{- end }}
{{- end }}
{{- $kept := list }}
{{- range $parts }}
{{- if not (has (splitList "\n" . | first) $without) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "stokehold.labels" (list . $values.labels "manager") | nindent 4 }}
spec:
  {{- join $start $kept | trim | nindent 2 }}
{{- end }}
