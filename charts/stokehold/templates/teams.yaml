{{- range $namespace := include "stokehold.teams" . | fromJsonArray }}
---
# It owns the applications' pods in this namespace, so uninstalling removes them with it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stokehold.metadataIn" (list $ $namespace "" "manager") | nindent 2 }}
---
{{- /* It lacks serviceAccounts.application.annotations, so that teams do not share a cloud identity. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stokehold.metadataIn" (list $ $namespace "-application" "application") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "stokehold.metadataIn" (list $ $namespace "-manager" "manager") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  - apiGroups: [""]
    resources: [events, resourcequotas, limitranges]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $.Release.Name | quote }}]
    verbs: [get]
---
{{ include "stokehold.roleBinding" (list $ $namespace "-manager") }}
{{- end }}
