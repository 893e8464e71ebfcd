# Rendered from charts/stokehold by manifests/render. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: stokehold
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: stokehold/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "stokehold-manager"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
automountServiceAccountToken: true
---
# Source: stokehold/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "stokehold-agent"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
automountServiceAccountToken: false
---
# Source: stokehold/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "stokehold-application"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: application
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
automountServiceAccountToken: false
---
# Source: stokehold/templates/settings.yaml
# The manager adds the key `token`, so rendering is the same every time and upgrades keep the token.
apiVersion: v1
kind: Secret
metadata:
  name: "stokehold"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
type: Opaque
---
# Source: stokehold/templates/settings.yaml
# The manager adds the key `token` here too. That token can only read metrics.
apiVersion: v1
kind: Secret
metadata:
  name: "stokehold-metrics"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
type: Opaque
---
# Source: stokehold/templates/settings.yaml
# It also owns the applications' pods: an upgrade keeps it, and uninstalling removes them with it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: "stokehold"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
data:
  config.yaml: |
    defaults: {}
    kubernetes:
      dataClaim: stokehold
      drainTimeout: 10m
      image: stokehold:0.1.0
      imagePullPolicy: IfNotPresent
      metricsSecret: stokehold-metrics
      podSpec:
        enableServiceLinks: false
        securityContext:
          fsGroup: 65532
          fsGroupChangePolicy: OnRootMismatch
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
      release: stokehold
      tokenSecret: stokehold
      url: http://stokehold.stokehold.svc:7337
    queues:
      default:
        claims: []
        secrets: []
        serviceAccounts: []
---
# Source: stokehold/templates/manager.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: "stokehold"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
# Source: stokehold/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stokehold:stokehold:stokehold
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
rules:
  # A node's room is its allocatable less the requests of every pod on it, in any namespace.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # Agents prove which node they are on with a token of their service account.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
# Source: stokehold/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stokehold:stokehold:stokehold
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stokehold:stokehold:stokehold
subjects:
  - kind: ServiceAccount
    name: stokehold-manager
    namespace: "stokehold"
---
# Source: stokehold/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "stokehold-manager"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # Only an event says why a volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # They bound the room that applications have.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
  # It keeps room in a quota for the agents, for other managers, and for the check before an upgrade.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["stokehold"]
    verbs: [get]
  # It fills in the tokens that it makes.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stokehold-metrics, "stokehold"]
    verbs: [patch]
---
# Source: stokehold/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "stokehold-manager"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stokehold-manager
subjects:
  - kind: ServiceAccount
    name: stokehold-manager
    namespace: "stokehold"
---
# Source: stokehold/templates/manager.yaml
apiVersion: v1
kind: Service
metadata:
  name: "stokehold"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: stokehold
    app.kubernetes.io/instance: "stokehold"
    app.kubernetes.io/component: manager
  ports:
    - {name: http, port: 7337, targetPort: http}
---
# Source: stokehold/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "stokehold-agent"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stokehold
      app.kubernetes.io/instance: "stokehold"
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: stokehold
        app.kubernetes.io/name: stokehold
    spec:
      serviceAccountName: stokehold-agent
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - operator: Exists
      containers:
        - name: agent
          image: "stokehold:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          command: [stoke, pod-agent, --data=/var/lib/stokehold, --token-file=/var/run/stokehold/token]
          args:
            - --url=http://stokehold.stokehold.svc:7337
            - --name=$(NODE_NAME)
            - --ip=$(POD_IP)
            - --port=7338
            - --shuffle-limit=20Gi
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
---
# Source: stokehold/templates/manager.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "stokehold"
  namespace: "stokehold"
  labels:
    app.kubernetes.io/component: manager
    app.kubernetes.io/instance: stokehold
    app.kubernetes.io/name: stokehold
spec:
  # One manager at a time. Applications go on while it is replaced.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: stokehold
      app.kubernetes.io/instance: "stokehold"
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/component: manager
        app.kubernetes.io/instance: stokehold
        app.kubernetes.io/name: stokehold
      annotations:
        # The manager takes its other settings while it runs.
        checksum/settings: 1ffcd6b2079d2d2a27e36cb748810ca6a2140c8d6c01c549f744c3b383072f66
    spec:
      serviceAccountName: stokehold-manager
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 10
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 10
      containers:
        - name: manager
          image: "stokehold:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          command: [stoke, manager, --data=/var/lib/stokehold, --config=/etc/stokehold/config.yaml]
          args:
            - "--listen=0.0.0.0:7337"
          startupProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          # At an uninstall it must outlive the deletion of the drivers' pods, to tell them that this is no drain.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          env:
            - name: STOKE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: "stokehold"
                  key: token
                  optional: true
            - name: STOKE_METRICS_TOKEN
              valueFrom:
                secretKeyRef:
                  name: stokehold-metrics
                  key: token
                  optional: true
          ports:
            - {name: http, containerPort: 7337}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stokehold}
            - {name: settings, mountPath: /etc/stokehold, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: "stokehold"
        - name: settings
          configMap:
            name: "stokehold"
