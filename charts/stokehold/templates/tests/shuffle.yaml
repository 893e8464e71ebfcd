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
      {{- include "stokehold.container" . | nindent 6 }}
      command: [sh, -ec]
      args:
        - |
          { seq 100000; seq 50000; } >/tmp/words
          stoke run --name helm-test --executors 2 --executor-cpu 100m --executor-memory 256Mi --driver-cpu 100m \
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
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: tmp
      emptyDir: {}
