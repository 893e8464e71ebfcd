{{/*
`helm upgrade --reuse-values` brings the defaults of the chart that was installed. So a template must cope when a value
that an earlier chart lacked is missing.
*/}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "stokehold.selector" -}}
app.kubernetes.io/name: stokehold
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ FURTHER-LABELS COMPONENT). */}}
{{- define "stokehold.labels" -}}
{{- $further := merge (dict) (index . 1 | default dict) ((first .).Values.commonLabels | default dict) -}}
{{ merge (include "stokehold.selector" . | fromYaml) $further | toYaml }}
{{- end }}

{{/* Takes (list $ NAME-SUFFIX COMPONENT). */}}
{{- define "stokehold.metadata" -}}
{{ include "stokehold.metadataIn" (list (first .) (first .).Release.Namespace (index . 1) (last .)) }}
{{- end }}

{{/* Takes (list $ NAMESPACE NAME-SUFFIX COMPONENT). */}}
{{- define "stokehold.metadataIn" -}}
name: {{ print (first .).Release.Name (index . 2) | quote }}
namespace: {{ index . 1 | quote }}
labels:
  {{- include "stokehold.labels" (list (first .) dict (last .)) | nindent 2 }}
{{- end }}

{{/* Gives the manager the Role of the same name. Takes (list $ NAMESPACE NAME-SUFFIX). */}}
{{- define "stokehold.roleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "stokehold.metadataIn" (append . "manager") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ (first .).Release.Name }}{{ last . }}
subjects:
  - kind: ServiceAccount
    name: {{ (first .).Release.Name }}-manager
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "stokehold.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ ternary (int64 $tag) $tag (kindIs "float64" $tag) }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "stokehold.tlsSecret" -}}
{{ dig "tls" "secret" "" .Values.AsMap }}
{{- end }}

{{- define "stokehold.databaseSecret" -}}
{{ dig "database" "existingSecret" "" .Values.AsMap }}
{{- end }}

{{- define "stokehold.scheme" -}}
http{{ if include "stokehold.tlsSecret" . }}s{{ end }}
{{- end }}

{{- define "stokehold.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "stokehold.url" -}}
{{ include "stokehold.scheme" . }}://{{ include "stokehold.host" . }}:7337
{{- end }}

{{/* The volume `ca`, for a pod that calls the manager. */}}
{{- define "stokehold.caVolume" -}}
name: ca
secret:
  secretName: {{ include "stokehold.tlsSecret" . | quote }}
  items: [{key: ca.crt, path: ca.crt}]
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
{{- $security := $values.podSecurityContext | default dict -}}
{{- if $values.userFromPlatform }}{{ $security = omit $security "runAsUser" "runAsGroup" "fsGroup" }}{{ end -}}
{{- $pod := dict "enableServiceLinks" false "securityContext" $security -}}
{{- $optional := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" -}}
{{- range $field, $value := set $optional "imagePullSecrets" $values.imagePullSecrets -}}
{{- if $value }}{{ $_ := set $pod $field $value }}{{ end -}}
{{- end -}}
{{ toYaml $pod }}
{{- end }}

{{/* Is not empty if the chart's own pods must state a CPU limit: the namespace demands one, and supplies no default. */}}
{{- define "stokehold.needsCpuLimits" -}}
{{- $needs := .Values.cpuLimits -}}
{{- if not (kindIs "bool" $needs) -}}
{{- $needs = false -}}
{{- range (lookup "v1" "ResourceQuota" .Release.Namespace "").items -}}
{{- $needs = or $needs (hasKey (.spec.hard | default dict) "limits.cpu") -}}
{{- end -}}
{{- $supplied := false -}}
{{- range (lookup "v1" "LimitRange" .Release.Namespace "").items }}{{ range .spec.limits -}}
{{- $needs = or $needs (dig "max" "cpu" "" .) (dig "maxLimitRequestRatio" "cpu" "" .) -}}
{{- $supplied = or $supplied (dig "default" "cpu" "" .) -}}
{{- end }}{{ end -}}
{{- $needs = and $needs (not $supplied) -}}
{{- end -}}
{{- if $needs }}true{{ end -}}
{{- end }}

{{/* Takes (list $ RESOURCES MILLICORES), with the CPU limit to state if one is needed and the request is no higher. */}}
{{- define "stokehold.container" -}}
{{- $resources := deepCopy (index . 1 | default dict) -}}
{{- if and (not (dig "limits" "cpu" "" $resources)) (include "stokehold.needsCpuLimits" (first .)) -}}
{{- $request := dig "requests" "cpu" 0 $resources | toString -}}
{{- $request = mulf (trimSuffix "m" $request | float64) (ternary 1 1000 (hasSuffix "m" $request)) | ceil -}}
{{- $resources = merge $resources (dict "limits" (dict "cpu" (printf "%dm" (max $request (last .))))) -}}
{{- end -}}
image: {{ include "stokehold.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml $resources | nindent 2 }}
{{- end }}

{{/* Items to go after the chart's own in a list, at the indentation of a container's lists or of the pod's. */}}
{{- define "stokehold.items" -}}
{{- with first . }}{{ toYaml . | nindent (last $) }}{{ end -}}
{{- end }}

{{/* The queues. Helm drops a default that is set to null, but keeps the null in values that it reuses. */}}
{{- define "stokehold.queues" -}}
{{- $queues := .Values.queues | default dict -}}
{{ ternary (omit $queues "default") $queues (kindIs "invalid" $queues.default) | toYaml }}
{{- end }}

{{/* The controller's settings, or nothing if it is off. A namespace that is set to null is no longer listed. */}}
{{- define "stokehold.controller" -}}
{{- $sparkOperator := dig "controller" "sparkOperator" false .Values.AsMap -}}
{{- $namespaces := dict -}}
{{- range $namespace, $queue := dig "controller" "namespaces" dict .Values.AsMap -}}
{{- if $queue }}{{ $_ := set $namespaces $namespace $queue }}{{ end -}}
{{- end -}}
{{- if dig "controller" "enabled" false .Values.AsMap -}}
{{- if and .Values.namespaceOnly (omit $namespaces .Release.Namespace) -}}
{{- fail (printf "with namespaceOnly, controller.namespaces can list only the release's own namespace, %s" .Release.Namespace) -}}
{{- end -}}
{{ dict "ownNamespace" .Release.Namespace "namespaces" $namespaces "sparkOperator" $sparkOperator | toYaml }}
{{- else if $sparkOperator -}}
{{- fail "controller.sparkOperator needs controller.enabled=true" -}}
{{- else if $namespaces -}}
{{- fail "controller.namespaces needs controller.enabled=true" -}}
{{- end -}}
{{- end }}

{{/* The namespaces where applications run, other than the release's, as a JSON list. */}}
{{- define "stokehold.teams" -}}
{{- $namespaces := (include "stokehold.controller" . | fromYaml).namespaces | default dict -}}
{{ omit $namespaces .Release.Namespace | keys | sortAlpha | toJson }}
{{- end }}

{{/* The manager's settings file. */}}
{{- define "stokehold.settings" -}}
{{- $pod := mergeOverwrite (include "stokehold.pod" (list . dict) | fromYaml) (deepCopy .Values.applicationPodSpec) -}}
{{- $kubernetes := dict "release" .Release.Name "url" (include "stokehold.url" .) "podSpec" $pod -}}
{{- $_ := set $kubernetes "image" (include "stokehold.image" .) -}}
{{- $_ := set $kubernetes "imagePullPolicy" .Values.image.pullPolicy -}}
{{- $_ := set $kubernetes "tokenSecret" (include "stokehold.secret" .) -}}
{{- $_ := set $kubernetes "metricsSecret" (print .Release.Name "-metrics") -}}
{{- $_ := set $kubernetes "dataClaim" (include "stokehold.claim" .) -}}
{{- $optional := pick .Values "namespaceOnly" "capacity" -}}
{{- $_ := set $optional "podLabels" .Values.commonLabels -}}
{{- $_ := set $optional "databaseSecret" (include "stokehold.databaseSecret" .) -}}
{{- $_ := set $optional "controller" (include "stokehold.controller" . | fromYaml) -}}
{{- if and (include "stokehold.tlsSecret" .) (include "stokehold.teams" . | fromJsonArray) -}}
{{- $_ := set $optional "caFile" "/var/run/stokehold/tls/ca.crt" -}}
{{- end -}}
{{- range $field, $value := set $optional "tlsSecret" (include "stokehold.tlsSecret" .) -}}
{{- if $value }}{{ $_ := set $kubernetes $field $value }}{{ end -}}
{{- end -}}
{{- if hasKey .Values "drainTimeout" }}{{ $_ := set $kubernetes "drainTimeout" .Values.drainTimeout }}{{ end -}}
{{- if and .Values.capacity (not .Values.namespaceOnly) -}}
{{- fail "capacity is only for namespaceOnly; otherwise the nodes are the capacity, and a queue's cap limits its share" -}}
{{- end -}}
{{- if .Values.placeholders.enabled -}}
{{- if .Values.namespaceOnly -}}
{{- fail "placeholders need a PriorityClass, which namespaceOnly cannot make; autoscalers see the real pods there" -}}
{{- end -}}
{{- $_ := set $kubernetes "placeholders" (dict "max" .Values.placeholders.max "priorityClassName" (include "stokehold.placeholderClass" .)) -}}
{{- end -}}
{{- $queues := include "stokehold.queues" . | fromYaml -}}
{{ merge (dict "kubernetes" $kubernetes "defaults" .Values.defaults "queues" $queues) .Values.settings | toYaml }}
{{- end }}
