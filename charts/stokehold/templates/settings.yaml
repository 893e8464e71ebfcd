# It also owns the applications' pods: an upgrade keeps it, and uninstalling removes them with it.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
data:
  config.yaml: |
    {{- include "stokehold.settings" . | nindent 4 }}
{{- if not .Values.existingSecret }}
---
# The manager adds the key `token`, so rendering is the same every time and upgrades keep the token.
apiVersion: v1
kind: Secret
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
type: Opaque
{{- end }}
---
# The manager adds the key `token` here too. That token can only read metrics.
apiVersion: v1
kind: Secret
metadata:
  {{- include "stokehold.metadata" (list . "-metrics" "manager") | nindent 2 }}
type: Opaque
