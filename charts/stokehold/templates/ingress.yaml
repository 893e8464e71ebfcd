{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.host is needed when ingress.enabled is true" .Values.ingress.host }}
{{- /* What manifests/nginx.conf says, for ingress-nginx. Other controllers ignore these. */}}
{{- $nginx := dict }}
{{- range $name, $value := dict "proxy-body-size" "0" "proxy-request-buffering" "off" "proxy-buffering" "off" "proxy-http-version" "1.1" "proxy-read-timeout" "3600" "backend-protocol" (include "stokehold.scheme" . | upper) }}
{{- $_ := set $nginx (print "nginx.ingress.kubernetes.io/" $name) $value }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
  annotations:
    {{- merge (dict) (.Values.ingress.annotations | default dict) $nginx | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ $host | quote }}]
      secretName: {{ . | quote }}
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ .Release.Name | quote }}
                port: {name: http}
{{- end }}
