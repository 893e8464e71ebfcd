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
        {{- include "stokehold.selector" (list . "agent") | nindent 8 }}
      {{- with .Values.agent.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-agent
      {{- include "stokehold.pod" (list . .Values.agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "stokehold.container" . | nindent 10 }}
          command: [stoke, pod-agent, --data=/var/lib/stokehold, --token-file=/var/run/stokehold/token]
          args:
            - --url={{ include "stokehold.url" . }}
            - --name=$(NODE_NAME)
            - --ip=$(POD_IP)
            - --port=7338
            - --shuffle-limit={{ .Values.agent.shuffleLimit }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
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
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stokehold}
            - {name: token, mountPath: /var/run/stokehold, readOnly: true}
      volumes:
        - name: data
          emptyDir: {}
        # Because of its audience, only the manager accepts this token.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: stokehold}
