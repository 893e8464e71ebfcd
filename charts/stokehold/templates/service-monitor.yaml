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
      {{- with include "stokehold.tlsSecret" . }}
      scheme: https
      tlsConfig:
        serverName: {{ include "stokehold.host" $ }}
        ca:
          secret: {name: {{ . | quote }}, key: ca.crt}
      {{- end }}
{{- end }}
