package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/standin"
)

// retained has the volumes that the run says it has kept for its backup.
func (g *game) retained(before []client.Object, run *cleanup.Report) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, object := range before {
		if slices.ContainsFunc(run.Volumes, func(volume cleanup.RetainedVolume) bool { return describe(object) == "PersistentVolume "+volume.Name }) {
			uids.Insert(object.GetUID())
		}
	}
	return uids
}

// contents describes what a restore must bring back: all but what controllers make afresh.
func (g *game) contents() map[string]string {
	all, described := g.snapshot(), map[string]string{}
	for _, object := range all {
		whole := &unstructured.Unstructured{}
		whole.SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
		if slices.Contains([]string{"Pod", "EndpointSlice", "ControllerRevision"}, whole.GetKind()) || g.Client.Get(g.t.Context(), client.ObjectKeyFromObject(object), whole) != nil {
			continue
		}
		var parts []string
		for _, owner := range whole.GetOwnerReferences() {
			parts = append(parts, fmt.Sprint(owner.Name, slices.ContainsFunc(all, func(other client.Object) bool { return other.GetUID() == owner.UID })))
		}
		slices.Sort(parts)
		for _, path := range [][]string{
			{"data", "a"}, {"data", "password"}, {"subsets"}, {"metadata", "labels", "stale"}, {"status", "phase"},
			{"spec", "replicas"}, {"spec", "volumeName"}, {"spec", "persistentVolumeReclaimPolicy"},
		} {
			value, _, _ := unstructured.NestedFieldNoCopy(whole.Object, path...)
			parts = append(parts, fmt.Sprint(value))
		}
		described[describe(object)] = fmt.Sprint(parts)
	}
	return described
}

// checkRestore undoes all the runs from 30 ms away, beside the controllers.
func (g *game) checkRestore(before map[string]string) {
	if len(g.saved()) == 0 {
		return
	}
	restore := backup.Restore{From: backup.Dir(g.folder), RunName: backup.AllRuns}
	if g.key != nil {
		restore.Identities = []age.Identity{g.key}
	}
	_, err := restore.Run(g.t.Context(), standin.Distant(g.Config))
	g.check(err == nil, "the restore failed: %v", err)
	var after map[string]string
	_ = wait.PollUntilContextTimeout(g.t.Context(), 200*time.Millisecond, cmp.Or(g.patience, kubetest.Patience), true, func(context.Context) (bool, error) {
		after = g.contents() // what has not come back in time is named below
		return maps.Equal(before, after), nil
	})
	for name, content := range before {
		g.check(after[name] == content, "%s was %s, and is %q after the restore", name, content, after[name])
	}
	for _, file := range g.files {
		_, err := os.Stat(file)
		g.check(err == nil, "a volume's data did not come back: %v", err)
	}
}
