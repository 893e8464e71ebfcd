{{- $manager := .Values.manager }}
{{- $tls := include "stokehold.tlsSecret" . }}
{{- /* Kubernetes would leave it on a dead node for 300 s. The first toleration that matches counts, so the values' go first. */}}
{{- $tolerations := $manager.tolerations | default list }}
{{- range list "not-ready" "unreachable" }}
{{- $tolerations = append $tolerations (dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 10) }}
{{- end }}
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
        {{- include "stokehold.labels" (list . $manager.podLabels "manager") | nindent 8 }}
      annotations:
        # The manager takes its other settings while it runs.
        checksum/settings: {{ (include "stokehold.settings" . | fromYaml).kubernetes | toJson | sha256sum }}
        {{- with $manager.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-manager
      {{- include "stokehold.pod" (list . (set (deepCopy $manager) "tolerations" $tolerations)) | nindent 6 }}
      containers:
        - name: manager
          {{- include "stokehold.container" (list . $manager.resources 500) | nindent 10 }}
          {{- if $manager.maintenance }}
          command: [stoke, idle]
          {{- else }}
          command: [stoke, manager, --data=/var/lib/stokehold, --config=/etc/stokehold/config.yaml]
          args:
            - {{ printf "--listen=%s:7337" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}
            {{- if $tls }}
            - --tls-cert=/var/run/stokehold/tls/tls.crt
            - --tls-key=/var/run/stokehold/tls/tls.key
            {{- end }}
            {{- include "stokehold.items" (list $manager.args 12) }}
          {{- $scheme := include "stokehold.scheme" . | upper }}
          startupProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # At an uninstall it must outlive the deletion of the drivers' pods, to tell them that this is no drain.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          {{- end }}
          env:
            - name: STOKE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "stokehold.secret" . | quote }}
                  key: token
                  optional: {{ not .Values.existingSecret }}
            - name: STOKE_METRICS_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ .Release.Name }}-metrics
                  key: token
                  optional: true
            {{- include "stokehold.items" (list $manager.env 12) }}
          {{- with $manager.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 7337}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stokehold}
            - {name: settings, mountPath: /etc/stokehold, readOnly: true}
            {{- if $tls }}
            - {name: tls, mountPath: /var/run/stokehold/tls, readOnly: true}
            {{- end }}
            {{- include "stokehold.items" (list $manager.volumeMounts 12) }}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ include "stokehold.claim" . | quote }}
        - name: settings
          configMap:
            name: {{ .Release.Name | quote }}
        {{- with $tls }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- include "stokehold.items" (list $manager.volumes 8) }}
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
    - {name: http, port: 7337, targetPort: http{{ if $tls }}, appProtocol: https{{ end }}}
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
