{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "stokehold.labels" (list . .Values.serviceMonitor.labels "manager") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "stokehold.selector" (list . "manager") | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials:
          name: {{ .Release.Name }}-metrics
          key: token
      {{- if include "stokehold.databaseSecret" . }}
      # Every manager gives the leader's figures, so they are made one target, or each sum would count them all.
      relabelings:
        - {targetLabel: __address__, replacement: "{{ include "stokehold.host" . }}:7337"}
        - {action: labeldrop, regex: pod}
      {{- end }}
      {{- with include "stokehold.tlsSecret" . }}
      scheme: https
      tlsConfig:
        serverName: {{ include "stokehold.host" $ }}
        ca:
          secret: {name: {{ . | quote }}, key: ca.crt}
      {{- end }}
{{- end }}
