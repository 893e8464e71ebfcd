# The image of the manager and the agents, and of applications that name none.
image:
  repository: stokehold
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
# For every pod, applications' too: [{name: my-registry}]
imagePullSecrets: []

# A Secret whose key `token` is the admin token. If empty, the manager makes a token and puts it in a Secret that is
# named after the release.
existingSecret: ""

# Defaults for any field of an application's spec. Lists add to the application's own.
defaults: {}
#  volumes: [{claim: datasets, mountPath: /data, readOnly: true}]
#  executor:
#    nodeSelector: {pool: spot}
#    tolerations: [{key: spot, operator: Exists}]

# The queues: their shares, and what their applications may name. A change takes effect without a restart.
queues:
  default:
    secrets: []
    claims: []
    serviceAccounts: []
#  research:
#    guarantee: {cpu: 16, memory: 64Gi}
#    cap: {cpu: 64}
#    queues: {nlp: {weight: 2}, vision: {maxRunning: 4}}

# Pods that stand for what waits, so that a node autoscaler adds nodes for it.
placeholders:
  enabled: false
  max: 50

# Further fields of the manager's settings file, such as heartbeatTimeout.
settings: {}

# For every pod, applications' too. It meets the Pod Security level `restricted`.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# Further fields of the PodSpec of applications' pods, such as priorityClassName. Their container is called `main`.
# The manager picks the node, so selectors and tolerations go under `defaults`.
applicationPodSpec: {}

manager:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The store, artifacts and logs. The claim survives `helm uninstall`.
  persistence:
    size: 20Gi
    storageClass: ""
    existingClaim: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Applications run only on nodes that have an agent.
agent:
  # How much of its node's disk may hold the shuffle files of executors that have left.
  shuffleLimit: 20Gi
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Set this on a cluster whose pods have IPv6 addresses first.
ipv6: false

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with the certificate.
  tlsSecret: ""
  # Programs are uploaded through it, so raise the controller's limit on request bodies.
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach the manager, beside the release's own pods. By default, every pod in the namespace.
  clients:
    - podSelector: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
