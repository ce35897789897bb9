# One user for each way of referring to an object. $NS is the scanned namespace, and $OTHER is not.
{apiVersion: v1, kind: Pod, metadata: {name: pod, annotations: {secret.reloader.stakater.com/reload: "a,by-annotation"}}, spec: {
  serviceAccountName: by-pod, containers: [{name: c, image: i, envFrom: [{configMapRef: {name: by-env}}]}],
  volumes: [{name: share, csi: {driver: file.csi.azure.com, volumeAttributes: {SecretName: by-inline-attribute, secretNamespace: $OTHER, storageAccount: files}}},
    {name: data, persistentVolumeClaim: {claimName: by-volume}}, {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {
    accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-podtemplate}]}}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: rc}, spec: {template: {
  metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-rc}]}}}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: old}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {
  metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-old-replicaset}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {
  metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-deployment}]}}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: ds}, spec: {selector: {matchLabels: {a: b}}, template: {
  metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-daemonset}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, serviceName: db, selector: {matchLabels: {a: b}}, template: {
  metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-statefulset}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}},
    dataSource: {kind: PersistentVolumeClaim, name: by-template-clone}}}]}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: db-1}, revision: 1, data: {spec: {template: {
  $patch: replace, spec: {containers: [{name: c, image: i}], imagePullSecrets: [{name: by-revision}]}}}}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: vm-1}, revision: 1, data: {spec: {userData: by-custom-revision}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: c, image: i}], imagePullSecrets: [{name: by-job}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: cj}, spec: {schedule: "@daily", suspend: true, jobTemplate: {spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: c, image: i}], imagePullSecrets: [{name: by-cronjob}]}}}}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, secrets: [{name: by-account}], imagePullSecrets: [{name: by-account-pull}]}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, annotations: {kubernetes.io/service-account.name: by-token}}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: helm-history}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: helm-driver, labels: {owner: helm}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: owned, ownerReferences: [{apiVersion: v1, kind: Pod, name: pod, uid: "1"}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {
  tls: [{secretName: by-ingress}], defaultBackend: {resource: {kind: ConfigMap, name: by-backend}}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: $OTHER, annotations: {
  nginx.ingress.kubernetes.io/auth-tls-secret: $NS/by-foreign-ingress}}, spec: {rules: [{host: example.com}]}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: $NS}, spec: {
  controller: example.com/c, parameters: {kind: ConfigMap, name: by-ingressclass, scope: Namespace, namespace: $NS}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {
  maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}, metrics: [{type: Object, object: {
    describedObject: {apiVersion: v1, kind: PersistentVolumeClaim, name: by-autoscaler}, metric: {name: m}, target: {type: Value, value: "1"}}}]}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS, annotations: {
  volume.kubernetes.io/provisioner-deletion-secret-name: by-provisioner, volume.kubernetes.io/provisioner-deletion-secret-namespace: $NS}}, spec: {
  accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, claimRef: {namespace: $NS, name: bound},
  csi: {driver: example.com, volumeHandle: v, volumeAttributes: {secretName: by-attribute}, nodeStageSecretRef: {namespace: $NS, name: by-pv}, nodePublishSecretRef: {namespace: $OTHER, name: unused-secret}}}}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: $NS}, spec: {attacher: example.com, nodeName: node, source: {inlineVolumeSpec: {
  accessModes: [ReadWriteOnce], csi: {driver: example.com, volumeHandle: v, controllerPublishSecretRef: {namespace: $NS, name: by-attachment}}}}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com, parameters: {
  csi.storage.k8s.io/provisioner-secret-name: by-storageclass, csi.storage.k8s.io/provisioner-secret-namespace: $NS,
  csi.storage.k8s.io/node-stage-secret-name: "${pvc.name}-key", csi.storage.k8s.io/node-stage-secret-namespace: "${pvc.namespace}"}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0}, spec: {
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: by-clone}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [
  {apiGroups: [""], verbs: [get], resources: [secrets], resourceNames: [by-role, unused-config]},
  {apiGroups: [""], verbs: [create], resources: [serviceaccounts/token], resourceNames: [by-token-rule]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: ["*"], verbs: [get], resources: ["*"], resourceNames: [by-clusterrole]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: $OTHER}, roleRef: {kind: Role, name: r}, subjects: [
  {kind: ServiceAccount, namespace: $NS, name: by-foreign-binding}, {kind: ServiceAccount, name: unused-account}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS}, roleRef: {kind: ClusterRole, name: none}, subjects: [
  {kind: User, name: "system:serviceaccount:$NS:by-user-name"}]}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {deep: [{ref: by-widget}], args: ["--config=/etc/by-word.yaml"], other: unused-config-2}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: $OTHER}, spec: {
  ref: {namespace: $NS, name: by-foreign-widget}, path: $NS/by-foreign-path, local: unused-config}}
---
{apiVersion: example.com/v1, kind: Issuer, metadata: {name: $NS}, spec: {secretName: by-cluster-resource}}
