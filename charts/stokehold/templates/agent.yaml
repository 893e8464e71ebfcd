{{- if not .Values.namespaceOnly }}
{{- $agent := .Values.agent }}
{{- $tls := include "stokehold.tlsSecret" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "stokehold.metadata" (list . "-agent" "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "stokehold.selector" (list . "agent") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stokehold.labels" (list . $agent.podLabels "agent") | nindent 8 }}
      {{- with $agent.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-agent
      {{- include "stokehold.pod" (list . $agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "stokehold.container" (list . $agent.resources 250) | nindent 10 }}
          command: [stoke, pod-agent, --data=/var/lib/stokehold, --token-file=/var/run/stokehold/token]
          args:
            - --url={{ include "stokehold.url" . }}
            - --name=$(NODE_NAME)
            - --ip=$(POD_IP)
            - --port=7338
            - --shuffle-limit={{ $agent.shuffleLimit }}
            {{- include "stokehold.items" (list $agent.args 12) }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- if $tls }}
            - {name: SSL_CERT_FILE, value: /etc/stokehold/ca.crt}
            {{- end }}
            {{- include "stokehold.items" (list $agent.env 12) }}
          {{- with $agent.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 7338}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /var/lib/stokehold}
            - {name: token, mountPath: /var/run/stokehold, readOnly: true}
            {{- if $tls }}
            - {name: ca, mountPath: /etc/stokehold, readOnly: true}
            {{- end }}
            {{- include "stokehold.items" (list $agent.volumeMounts 12) }}
      volumes:
        - name: data
          emptyDir: {}
        # Because of its audience, only the manager accepts this token.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: stokehold}
        {{- if $tls }}
        - {{ include "stokehold.caVolume" . | indent 10 | trim }}
        {{- end }}
        {{- include "stokehold.items" (list $agent.volumes 8) }}
{{- end }}
