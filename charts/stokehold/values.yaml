# The image of the manager and the agents, and of applications that name none.
image:
  repository: stokehold
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:…, to pin the image whatever its tag points to.
  digest: ""
  pullPolicy: IfNotPresent
# For every pod, applications' too: [{name: my-registry}]
imagePullSecrets: []

# A Secret whose key `token` is the admin token. If empty, the manager makes a token and puts it in a Secret that is
# named after the release.
existingSecret: ""

database:
  # A Secret whose key `url` names a PostgreSQL database: postgres://USER:PASSWORD@HOST/DATABASE. The managers then keep
  # everything there, and need no claim.
  existingSecret: ""
  # With true, one manager keeps the claim and fills the empty database from it. Set false afterwards. An upgrade that
  # adds or drops a database must state it.
  moveIn:

# For someone who is admin of one namespace: no ClusterRole and no agents, and kube-scheduler places the pods.
namespaceOnly: false
# What the queues share then, such as {cpu: 64, memory: 256Gi}. By default, the namespace's ResourceQuota.
capacity: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the name RELEASE.NAMESPACE.svc. The manager then serves only HTTPS,
  # and takes a renewed certificate while it runs.
  secret: ""

# How long `kubectl drain` waits for a running driver. After that the driver is stopped and starts again elsewhere.
drainTimeout: 10m

# For every object and every pod, applications' too.
commonLabels: {}

# For workload identity, such as eks.amazonaws.com/role-arn.
serviceAccounts:
  manager: {annotations: {}}
  agent: {annotations: {}}
  application: {annotations: {}}

# Defaults for any field of an application's spec. Lists add to the application's own.
defaults: {}
#  volumes: [{claim: datasets, mountPath: /data, readOnly: true}]
#  executor:
#    nodeSelector: {pool: spot}
#    tolerations: [{key: spot, operator: Exists}]

# The queues: their shares, and what their applications may name. A change takes effect without a restart.
# Helm adds yours to `default`; `default: null` removes that.
queues:
  default:
    secrets: []
    claims: []
    serviceAccounts: []
#  research:
#    guarantee: {cpu: 16, memory: 64Gi}
#    cap: {cpu: 64}
#    queues: {nlp: {weight: 2}, vision: {maxRunning: 4}}

# Runs the Application and Schedule objects of stokehold.dev/v1.
controller:
  enabled: false
  # Also runs SparkApplications and ScheduledSparkApplications, on the definitions that the cluster already has. The
  # Spark operator must no longer watch the same namespaces.
  sparkOperator: false
  # The namespaces to watch, each with a queue of its own: {team-a: research}. They must exist, and a queue's pods run
  # in its namespace. With none, the release's namespace is watched and goes to the default queue.
  namespaces: {}
  # Installs and upgrades the two definitions, unless someone else has installed them or namespaceOnly is true. They
  # survive `helm uninstall`.
  installCrds: true

# Pods that stand for what waits, so that a node autoscaler adds nodes for it.
placeholders:
  enabled: false
  max: 50

# Further fields of the manager's settings file, such as heartbeatTimeout or webhookHosts.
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
# Leaves runAsUser, runAsGroup and fsGroup out, for a platform that assigns them, as OpenShift does.
userFromPlatform: false

# Whether the chart's own pods get a CPU limit if their resources state none. With `auto` they do if the namespace
# demands one. Only `helm install` and `helm upgrade` can see that, so say true or false where the chart is rendered.
cpuLimits: auto

# A Job that checks the new settings before an upgrade replaces anything. `helm test` has the same resources.
check:
  enabled: true
  # An agent's, if empty.
  resources: {}

# Further fields of the PodSpec of applications' pods, such as priorityClassName. Their container is called `main`.
# The manager picks the node, so selectors and tolerations go under `defaults`.
applicationPodSpec: {}

manager:
  # More than one needs a database. One leads, and the others stand by.
  replicas: 1
  # With a database the managers go on different nodes, and in different zones where they can. A list replaces that.
  topologySpreadConstraints: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The store, artifacts and logs, unless there is a database. The claim survives `helm uninstall`.
  persistence:
    size: 20Gi
    storageClass: ""
    existingClaim: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # These add to the container's and the pod's own, in Kubernetes' syntax.
  args: []
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # Keeps the manager's pod and its volume, but runs no manager in it. For restoring a backup.
  maintenance: false

# Applications run only on nodes that have an agent, unless namespaceOnly is true.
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
  podLabels: {}
  args: []
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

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
  # The chart sets ingress-nginx up for large uploads and followed logs. Give another controller the same here.
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach the manager, beside the release's own pods. By default, every pod in the namespace.
  clients:
    - podSelector: {}

# Prometheus gets the token in the Secret RELEASE-metrics, which can only read metrics.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts of files/alerts.yaml, for this release alone. They look for the labels that the ServiceMonitor gives.
prometheusRule:
  enabled: false
  # What your Prometheus selects rules by, such as {release: kube-prometheus-stack}.
  labels: {}
  # Alerts to leave out, such as [StokeholdApplicationWaitingLong].
  without: []

# The dashboard of files/dashboard.json, in a ConfigMap for Grafana's sidecar. It shows every release, so one is enough.
grafanaDashboard:
  enabled: false
  # Where the sidecar looks. The release's namespace if empty.
  namespace: ""
  # They add to, or replace, grafana_dashboard: "1".
  labels: {}
  # Such as {grafana_folder: Batch}.
  annotations: {}
