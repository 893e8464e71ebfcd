apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
spec:
  # One manager at a time. Applications go on while it is replaced.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "stokehold.selector" (list . "manager") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stokehold.selector" (list . "manager") | nindent 8 }}
      annotations:
        # The manager takes its other settings while it runs.
        checksum/settings: {{ (include "stokehold.settings" . | fromYaml).kubernetes | toJson | sha256sum }}
        {{- with .Values.manager.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-manager
      {{- include "stokehold.pod" (list . .Values.manager) | nindent 6 }}
      containers:
        - name: manager
          {{- include "stokehold.container" . | nindent 10 }}
          command: [stoke, manager, --data=/var/lib/stokehold, --config=/etc/stokehold/config.yaml]
          args: [{{ printf "--listen=%s:7337" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}]
          env:
            - name: STOKE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "stokehold.secret" . | quote }}
                  key: token
                  optional: {{ not .Values.existingSecret }}
          ports:
            - {name: http, containerPort: 7337}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.manager.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stokehold}
            - {name: settings, mountPath: /etc/stokehold, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ include "stokehold.claim" . | quote }}
        - name: settings
          configMap:
            name: {{ .Release.Name | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "stokehold.selector" (list . "manager") | nindent 4 }}
  ports:
    - {name: http, port: 7337, targetPort: http}
{{- if not .Values.manager.persistence.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.manager.persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.manager.persistence.size }}
{{- end }}
