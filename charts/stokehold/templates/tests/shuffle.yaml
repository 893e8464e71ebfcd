{{- $resources := dig "check" "resources" dict .Values.AsMap | default .Values.agent.resources }}
{{- $tls := include "stokehold.tlsSecret" . }}
{{- $queues := include "stokehold.queues" . | fromYaml }}
{{- /* It uses the default queue, or else the first that takes applications. */}}
{{- $path := list }}
{{- if not (or (dig "queue" "" (.Values.defaults | default dict)) (hasKey $queues "default")) }}
{{- range until 8 }}{{ if $queues }}
{{- $path = append $path (keys $queues | sortAlpha | first) }}
{{- $queues = (get $queues (last $path) | default dict).queues }}
{{- end }}{{ end }}
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "stokehold.metadata" (list . "-test" "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  serviceAccountName: {{ .Release.Name }}-application
  {{- include "stokehold.pod" (list . .Values.manager) | nindent 2 }}
  containers:
    - name: test
      {{- include "stokehold.container" (list . $resources 250) | nindent 6 }}
      command: [sh, -ec]
      args:
        - |
          { seq 100000; seq 50000; } >/tmp/words
          stoke run --name helm-test {{ with $path }}--queue={{ join "." . }} {{ end }}--executors 2 --executor-cpu 100m --executor-memory 256Mi --driver-cpu 100m \
            --driver-memory 256Mi --file /tmp/words --example wordcount -- words --partitions 8 >/tmp/counts
          cat /tmp/counts
          grep -qx 'distinct=100000 total=150000' /tmp/counts
      env:
        - name: STOKE_URL
          value: {{ include "stokehold.url" . }}
        - name: STOKE_TOKEN
          valueFrom:
            secretKeyRef:
              name: {{ include "stokehold.secret" . | quote }}
              key: token
        {{- if $tls }}
        - {name: SSL_CERT_FILE, value: /etc/stokehold/ca.crt}
        {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $tls }}
        - {name: ca, mountPath: /etc/stokehold, readOnly: true}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- if $tls }}
    - {{ include "stokehold.caVolume" . | indent 6 | trim }}
    {{- end }}
