package main

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
)

func TestTeardownTakesOnlyWhatTheParentOwns(t *testing.T) {
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "parent", UID: "1"}}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: parent.Name, UID: parent.UID}}
	cluster := cleanuptest.Cluster{Objects: []cleanup.Object{
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "owned", OwnerReferences: owners}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "marked", OwnerReferences: owners, Labels: map[string]string{cleanup.KeepMark: "true"}}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "stranger"}},
	}}

	plan, err := cluster.Plan(t.Context(), teardown(parent))
	if err != nil {
		t.Fatal(err)
	}
	outcomes := map[string]cleanup.Outcome{}
	for _, entry := range plan.Entries {
		outcomes[entry.Name] = entry.Outcome
	}
	if want := (map[string]cleanup.Outcome{"owned": cleanup.Planned, "marked": cleanup.Protected}); !maps.Equal(outcomes, want) {
		t.Errorf("got %v, want %v", outcomes, want)
	}
}
