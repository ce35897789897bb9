package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
