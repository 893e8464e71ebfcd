{{- if .Values.placeholders.enabled }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "stokehold.placeholderClass" . }}
  labels:
    {{- include "stokehold.labels" (list . dict "placeholder") | nindent 4 }}
description: Stokehold's placeholders, which give way to every real pod.
# The Cluster Autoscaler adds no node for a pod below -10.
value: -5
preemptionPolicy: Never
{{- end }}
