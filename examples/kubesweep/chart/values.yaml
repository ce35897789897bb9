# Required: an image of yours whose entrypoint is kubesweep. "make images" builds one.
image: ""
pullSecrets: []

# cronjob runs "kubesweep run" on the schedule. serve runs "kubesweep serve" in a Deployment.
mode: cronjob
schedule: "0 * * * *"
# With serve, one replica acts and the others stand by. Several need a backup claim that they can all mount.
replicas: 1

# The rules file's text, as in --set-file rules=rules.yaml. If empty, it is files/rules.yaml.
rules: ""
# More arguments of the command. If empty, it only reports: --all-namespaces --dry-run.
args: []
# What the command prints with --print-rbac for those rules and arguments, and the backup.
# It is required once you change any of them.
roles: ""
# A ServiceAccount of yours to run as. The chart then creates no account and no roles, and needs no "roles".
serviceAccount: ""
# The cluster's name in messages and pushed metrics.
clusterName: ""
# The container's variables, such as KUBESWEEP_WEBHOOK_URL from a Secret. GOMEMLIMIT is the memory limit, unless you set it.
env: []

backup:
  # A PersistentVolumeClaim of yours. If set, nothing is deleted before it is saved there.
  claim: ""
  # The public age key that the backup is encrypted to.
  recipient: ""
  # How long backups and their volumes are kept.
  keep: 30d

# With a backup, a suspended CronJob says what went: kubectl create job what --from=cronjob/RELEASE-history
history:
  # Without any of these it lists the runs. The object is KIND/NAME.
  object: ""
  namespace: ""
  run: ""
  args: []

restore:
  # A ServiceAccount of yours that may create what was deleted. If set, there is a suspended
  # CronJob that restores: kubectl create job undo --from=cronjob/RELEASE-restore
  serviceAccount: ""
  # What it restores: the latest run, unless you name another or one object, as KIND/NAME.
  object: ""
  namespace: ""
  run: ""
  args: []
  # A Secret whose key "identity" holds the private age key.
  identitySecret: ""

# With cronjob, each run pushes its metrics under the job name RELEASE.NAMESPACE.
pushgateway:
  # A Secret whose key "url" holds the address.
  secret: ""
  # The longest time between two runs of the schedule.
  period: 1d

# These two need the Prometheus Operator. The labels are those that your Prometheus selects by.
serviceMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}

# Set fsGroup to null on OpenShift, which picks its own.
podSecurityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
