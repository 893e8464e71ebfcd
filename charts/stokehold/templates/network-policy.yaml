{{- if .Values.networkPolicy.enabled }}
# The release's pods accept each other and nobody else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
spec:
  {{- $release := dict "app.kubernetes.io/name" "stokehold" "app.kubernetes.io/instance" .Release.Name | toJson }}
  podSelector:
    matchLabels: {{ $release }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ $release }}
{{- with .Values.networkPolicy.clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stokehold.metadata" (list $ "-clients" "manager") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stokehold.selector" (list $ "manager") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from:
        {{- toYaml . | nindent 8 }}
{{- end }}
{{- end }}
