{{- $controller := include "stokehold.controller" . | fromYaml }}
{{- if and $controller (dig "controller" "installCrds" true .Values.AsMap) (not .Values.namespaceOnly) }}
{{- /* They are not in crds/, because Helm installs those whatever the values say, and never upgrades them. */}}
{{- $file := .Files.Get "files/crds.yaml" | required "the chart lacks files/crds.yaml, which `stoke crds` prints" }}
{{- range $document := regexSplit "(?m)^---$" $file -1 }}
{{- with $crd := fromYaml $document }}
{{- with $crd.Error }}{{ fail (print "files/crds.yaml: " .) }}{{ end }}
{{- /* A cluster has one of each, however many releases it has. */}}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $found }}
{{- $isOurs := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if or (not $found) $isOurs }}
{{- /* Deleting a definition deletes every object of its kind, other releases' too. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $labels := include "stokehold.labels" (list $ dict "manager") | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep "labels" $labels)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
