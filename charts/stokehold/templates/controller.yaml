{{- with $controller := include "stokehold.controller" . | fromYaml }}
{{- range $namespace := keys $controller.namespaces | default (list $.Release.Namespace) | sortAlpha }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "stokehold.metadataIn" (list $ $namespace "-controller" "manager") | nindent 2 }}
rules:
  # It writes an object's status and events, and never its spec.
  - apiGroups: [stokehold.dev]
    resources: [applications, schedules]
    verbs: [list, watch]
  - apiGroups: [stokehold.dev]
    resources: [applications/status, schedules/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if $controller.sparkOperator }}
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications, scheduledsparkapplications]
    verbs: [list, watch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications/status, scheduledsparkapplications/status]
    verbs: [update]
  # A ScheduledSparkApplication's runs are SparkApplications. History limits and timeToLiveSeconds remove them.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [create, delete]
  {{- end }}
---
{{ include "stokehold.roleBinding" (list $ $namespace "-controller") }}
{{- end }}
{{- end }}
