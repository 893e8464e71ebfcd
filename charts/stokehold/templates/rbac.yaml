{{- range $component := list "manager" "agent" "application" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stokehold.metadata" (list $ (print "-" $component) $component) | nindent 2 }}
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
    verbs: [create, delete]
  # Only an event says why a volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name | quote }}]
    verbs: [get]
  {{- if not .Values.existingSecret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name | quote }}]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "stokehold.metadata" (list . "-manager" "manager") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-manager
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-manager
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stokehold:{{ .Release.Namespace }}:{{ .Release.Name }}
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
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stokehold:{{ .Release.Namespace }}:{{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-manager
    namespace: {{ .Release.Namespace | quote }}
