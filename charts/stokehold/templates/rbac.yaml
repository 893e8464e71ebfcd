{{- $components := list "manager" "agent" "application" }}
{{- if .Values.namespaceOnly }}{{ $components = without $components "agent" }}{{ end }}
{{- range $component := $components }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stokehold.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
  {{- with dig "serviceAccounts" $component "annotations" dict $.Values.AsMap }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: {{ eq $component "manager" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "stokehold.metadata" (list . "-manager" "manager") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # Only an event says why a volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # They bound the room that applications have.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
  # It keeps room in a quota for the agents, for other managers, and for the check before an upgrade.
  - apiGroups: [apps]
    resources: [daemonsets{{ if include "stokehold.databaseSecret" . }}, replicasets{{ end }}]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name | quote }}]
    verbs: [get]
  # It fills in the tokens that it makes.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name }}-metrics{{ if not .Values.existingSecret }}, {{ .Release.Name | quote }}{{ end }}]
    verbs: [patch]
---
{{ include "stokehold.roleBinding" (list . .Release.Namespace "-manager") }}
{{- if not .Values.namespaceOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stokehold:{{ .Release.Namespace }}:{{ .Release.Name }}
  labels:
    {{- include "stokehold.labels" (list . dict "manager") | nindent 4 }}
rules:
  # A node's room is its allocatable less the requests of every pod on it, in any namespace.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # Agents prove which node they are on with a token of their service account.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stokehold:{{ .Release.Namespace }}:{{ .Release.Name }}
  labels:
    {{- include "stokehold.labels" (list . dict "manager") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stokehold:{{ .Release.Namespace }}:{{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-manager
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
