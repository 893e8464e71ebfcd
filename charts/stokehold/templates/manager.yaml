{{- $manager := .Values.manager }}
{{- $tls := include "stokehold.tlsSecret" . }}
{{- $database := include "stokehold.databaseSecret" . }}
{{- $moveIn := dig "database" "moveIn" nil .Values.AsMap }}
{{- $hasClaim := or (not $database) (not (empty $moveIn)) }}
{{- $replicas := $manager.replicas | default 1 | int }}
{{- if and (gt $replicas 1) (not $database) }}
{{- fail "manager.replicas above 1 needs database.existingSecret, because managers cannot share a claim" }}
{{- end }}
{{- if and $moveIn (or (not $database) (gt $replicas 1)) }}
{{- fail "database.moveIn needs database.existingSecret and one replica; set it to false once the data has moved in" }}
{{- end }}
{{- if and .Release.IsUpgrade (not (kindIs "bool" $moveIn)) }}
{{- $before := dig "data" "config.yaml" "" (lookup "v1" "ConfigMap" .Release.Namespace .Release.Name) }}
{{- $hadDatabase := dig "kubernetes" "databaseSecret" "" (fromYaml $before) }}
{{- if and $before $database (not $hadDatabase) }}
{{- fail "this release keeps its applications on a claim; set database.moveIn=true to move them into the database, or false to start without them" }}
{{- else if and $hadDatabase (not $database) }}
{{- fail "this release keeps its applications in a database; keep database.existingSecret, or set database.moveIn=false to go on without them" }}
{{- end }}
{{- end }}
{{- /*
Kubernetes would leave it on a dead node for 300 s. A lone manager with no claim can be replaced at once, since the lease
keeps the old one from doing harm. The first toleration that matches counts, so the values' go first.
*/}}
{{- $patience := ternary 10 0 (or $hasClaim (gt $replicas 1)) }}
{{- $tolerations := $manager.tolerations | default list }}
{{- range list "not-ready" "unreachable" }}
{{- $tolerations = append $tolerations (dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" $patience) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
spec:
  {{- if $hasClaim }}
  # One manager at a time. Applications go on while it is replaced.
  replicas: 1
  strategy:
    type: Recreate
  {{- else }}
  # Each new manager answers before an old one goes.
  replicas: {{ $replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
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
      {{- if $manager.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml $manager.topologySpreadConstraints | nindent 8 }}
      {{- else if gt $replicas 1 }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $otherwise }}
          nodeTaintsPolicy: Honor
          # An upgrade spreads the new managers, wherever the old ones are.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "stokehold.selector" (list $ "manager") | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: manager
          {{- include "stokehold.container" (list . $manager.resources 500) | nindent 10 }}
          {{- if $manager.maintenance }}
          command: [stoke, idle]
          {{- else }}
          command: [stoke, manager, --data=/var/lib/stokehold, --config=/etc/stokehold/config.yaml]
          args:
            - {{ printf "--listen=%s:7337" (ternary "[::]" "0.0.0.0" .Values.ipv6) | quote }}
            {{- if $database }}
            - --advertise=$(POD_IP)
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/var/run/stokehold/tls/tls.crt
            - --tls-key=/var/run/stokehold/tls/tls.key
            {{- end }}
            {{- include "stokehold.items" (list $manager.args 12) }}
          {{- $scheme := include "stokehold.scheme" . | upper }}
          startupProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: {{ ternary 300 86400 (empty $moveIn) }}
          readinessProbe:
            {{- /* While the database is away, clients should hear that from a manager, and not find an empty Service. */}}
            httpGet: {path: {{ ternary "/readyz" "/healthz" (empty $database) }}, port: http, scheme: {{ $scheme }}}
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
            {{- with $database }}
            - name: STOKE_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: url}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- end }}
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
          {{- if $hasClaim }}
          persistentVolumeClaim:
            claimName: {{ include "stokehold.claim" . | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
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
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stokehold.metadata" (list . "" "manager") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stokehold.selector" (list . "manager") | nindent 6 }}
{{- end }}
{{- if and $hasClaim (not .Values.manager.persistence.existingClaim) }}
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
