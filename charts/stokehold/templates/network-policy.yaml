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
{{- with $teams := include "stokehold.teams" . | fromJsonArray }}
---
# Teams' pods reach the manager and the agents, but not the applications of this namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stokehold.metadata" (list $ "-teams" "manager") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ $release }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [manager, agent]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $teams }}}
          podSelector:
            matchLabels: {{ $release }}
{{- range $namespace := $teams }}
---
# A team's pods accept each other and the release's pods in its own namespace, but not another team's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stokehold.metadataIn" (list $ $namespace "" "application") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ $release }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ list $namespace $.Release.Namespace | toJson }}}
          podSelector:
            matchLabels: {{ $release }}
{{- end }}
{{- end }}
{{- end }}
