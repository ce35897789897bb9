package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const (
	longhorn = "longhorn.io/v1beta2"
	flux     = "helm.toolkit.fluxcd.io/v2"
	// earlier is far from a whole hour, so that the reasons read the same in every run.
	earlier = 9*time.Hour + 30*time.Minute
)

// object is any object, with labels given as keys and values.
func object(apiVersion, kind, namespace, name string, labels ...string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
	all := map[string]string{}
	for i := 0; i < len(labels); i += 2 {
		all[labels[i]] = labels[i+1]
	}
	o.SetLabels(all)
	return o
}

func (s stage) litterJobs(ctx context.Context, ns string) error {
	built := testcluster.Job(ns, "build", batchv1.JobComplete, earlier)
	retrying := testcluster.Job(ns, "retrying", "", earlier)
	audit := testcluster.Job(ns, "audit", batchv1.JobComplete, earlier)
	audit.Labels = map[string]string{cleanup.KeepMark: "true"}
	evicted := testcluster.Pod(ns, "evicted", corev1.PodFailed, earlier)
	evicted.Status.Reason = "Evicted"
	if err := s.create(ctx, built, retrying, audit, evicted, testcluster.Job(ns, "flaky", batchv1.JobFailed, earlier)); err != nil {
		return err
	}
	return s.create(ctx,
		testcluster.PodOf(built, "build-1", corev1.PodSucceeded, earlier),
		testcluster.PodOf(retrying, "retrying-1", corev1.PodFailed, earlier),
		testcluster.PodOf(retrying, "retrying-2", corev1.PodRunning, earlier),
	)
}

func (s stage) litterTTLs(ctx context.Context, ns string) error {
	return s.create(ctx,
		object("v1", "ConfigMap", ns, "preview-41", "kubesweep.io/expires", "2024-03-01"),
		object("v1", "Secret", ns, "fixture", "cleanup.kyverno.io/ttl", "2024-03-01"),
		object("v1", "ConfigMap", ns, "preview-42", "kubesweep.io/ttl", "2w"),
		object("v1", "ConfigMap", ns, "typo", "kubesweep.io/ttl", "1M"),
	)
}

func (s stage) litterSettings(ctx context.Context, ns string) error {
	labels := map[string]string{"app": "shop"}
	shop := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "shop"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "shop", Image: "example.com/shop:1",
			EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings-v2"}}}},
		}}}},
	}}
	release := object(flux, "HelmRelease", ns, "cache")
	release.Object["spec"] = map[string]any{"valuesFrom": []any{map[string]any{"kind": "ConfigMap", "name": "cache-values"}}}
	return s.create(ctx, shop, release,
		object("v1", "ConfigMap", ns, "settings-v1"), object("v1", "ConfigMap", ns, "settings-v2"), object("v1", "ConfigMap", ns, "cache-values"))
}

// litterLedger returns a bound claim. Kubernetes would delete its volume with it, and the file on that.
func (s stage) litterLedger(ctx context.Context, ns, file string) (*corev1.PersistentVolumeClaim, error) {
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "ledger"}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Dir(file)}},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "ledger"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: volume.Name,
	}}
	if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, []byte("paid in full"), 0o600), s.create(ctx, claim, volume)); err != nil {
		return nil, err
	}
	return claim, wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := s.client.Get(ctx, client.ObjectKeyFromObject(claim), claim)
		return claim.Status.Phase == corev1.ClaimBound, err
	})
}

func (s stage) litterLonghorn(ctx context.Context) error {
	objects := []client.Object{object("v1", "Node", "", "worker-1"), object(longhorn, "Replica", "longhorn-system", "data-r1", "longhornnode", "worker-3")}
	for _, name := range []string{"worker-1", "worker-2", "worker-3"} {
		node := object(longhorn, "Node", "longhorn-system", name)
		node.Object["spec"] = map[string]any{"allowScheduling": true}
		objects = append(objects, node)
	}
	return s.create(ctx, objects...)
}

// litterTenant returns the release that a finalizer holds.
func (s stage) litterTenant(ctx context.Context, ns string) (client.Object, error) {
	database := object(flux, "HelmRelease", ns, "database", "tier", "app")
	database.SetFinalizers([]string{"finalizers.fluxcd.io"})
	return database, s.create(ctx, database, object(flux, "HelmRelease", ns, "website", "tier", "app"), object(flux, "HelmRelease", ns, "ingress", "tier", "module"))
}
