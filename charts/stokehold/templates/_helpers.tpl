{{/* Takes (list $ COMPONENT). */}}
{{- define "stokehold.selector" -}}
app.kubernetes.io/name: stokehold
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ NAME-SUFFIX COMPONENT). */}}
{{- define "stokehold.metadata" -}}
name: {{ print (first .).Release.Name (index . 1) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "stokehold.selector" . | nindent 2 }}
{{- end }}

{{- define "stokehold.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ ternary (int64 $tag) $tag (kindIs "float64" $tag) }}
{{- end }}

{{- define "stokehold.url" -}}
http://{{ .Release.Name }}.{{ .Release.Namespace }}.svc:7337
{{- end }}

{{- define "stokehold.secret" -}}
{{ .Values.existingSecret | default .Release.Name }}
{{- end }}

{{- define "stokehold.claim" -}}
{{ .Values.manager.persistence.existingClaim | default .Release.Name }}
{{- end }}

{{- define "stokehold.placeholderClass" -}}
{{ .Release.Namespace }}.{{ .Release.Name }}.placeholder
{{- end }}

{{/* What all pods share. Takes (list $ VALUES), with the values of `manager` or `agent`. */}}
{{- define "stokehold.pod" -}}
{{- $values := (first .).Values -}}
{{- $pod := dict "enableServiceLinks" false "securityContext" $values.podSecurityContext -}}
{{- $optional := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" -}}
{{- range $field, $value := set $optional "imagePullSecrets" $values.imagePullSecrets -}}
{{- if $value }}{{ $_ := set $pod $field $value }}{{ end -}}
{{- end -}}
{{ toYaml $pod }}
{{- end }}

{{- define "stokehold.container" -}}
image: {{ include "stokehold.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The manager's settings file. */}}
{{- define "stokehold.settings" -}}
{{- $pod := mergeOverwrite (include "stokehold.pod" (list . dict) | fromYaml) (deepCopy .Values.applicationPodSpec) -}}
{{- $kubernetes := dict "release" .Release.Name "url" (include "stokehold.url" .) "podSpec" $pod -}}
{{- $_ := set $kubernetes "image" (include "stokehold.image" .) -}}
{{- $_ := set $kubernetes "imagePullPolicy" .Values.image.pullPolicy -}}
{{- $_ := set $kubernetes "tokenSecret" (include "stokehold.secret" .) -}}
{{- $_ := set $kubernetes "dataClaim" (include "stokehold.claim" .) -}}
{{- if .Values.placeholders.enabled -}}
{{- $_ := set $kubernetes "placeholders" (dict "max" .Values.placeholders.max "priorityClassName" (include "stokehold.placeholderClass" .)) -}}
{{- end -}}
{{ merge (dict "kubernetes" $kubernetes "defaults" .Values.defaults "queues" .Values.queues) .Values.settings | toYaml }}
{{- end }}
