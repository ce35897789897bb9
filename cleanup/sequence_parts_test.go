package cleanup_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// dismantling takes each ConfigMap for the inventory of the ServiceAccount of its name.
func dismantling(namespace string) cleanup.Pipeline {
	deleteIt := cleanup.Delete{Cascade: cleanup.Background}
	account := func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) (cleanup.Sequence, cleanup.Verdict) {
		return cleanup.Sequence{Steps: []cleanup.Step{{Name: "account", Pipeline: cleanup.Pipeline{
			Override: cleanup.Override{Self: true, Leave: true},
			Scope:    cleanup.In(namespace), Selector: cleanup.Query{Resource: cleanup.ServiceAccounts, Names: cleanup.Only(item.Ref().Name)},
			Predicate: cleanup.Everything(), Deleter: deleteIt,
		}}}}, cleanup.Match("")
	}
	return cleanup.Pipeline{
		Scope: cleanup.In(namespace), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: cleanup.Name("sweeper", "other"),
		Deleter: cleanup.Dismantle{Parts: account, Timeout: time.Minute, Deleter: deleteIt},
	}
}

func TestDismantleLeavesTheWholeOfWhatTheProgramRunsOn(t *testing.T) {
	w := newWorld(t)
	pipeline := dismantling(w.ns)
	rights, err := pipeline.Permissions()
	require.NoError(t, err)
	w, own := runningInAJob(t, rights, w)
	ownInventory, inventory := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "sweeper")}, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "other")}
	account := &corev1.ServiceAccount{ObjectMeta: kubetest.Meta(w.ns, "other")}
	w.Create(t, ownInventory, inventory, account)
	var deleted []string
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Wrote {
			deleted = append(deleted, seen.Kind)
		}
	})}

	report := w.run(pipeline)

	assert.Equal(t, []string{"ServiceAccount", "ConfigMap"}, deleted)
	assert.Equal(t, 2, report.Counts[cleanup.Deleted])
	assert.Contains(t, kubetest.Reasons(report.Entries)["sweeper"], "this program runs on it")
	w.AssertKept(t, append(own, ownInventory)...)
	w.AssertGone(t, inventory, account)
}

func TestADismantleMustDeleteAndStandAlone(t *testing.T) {
	sound, _ := dismantling("team").Deleter.(cleanup.Dismantle)
	for _, deleter := range []cleanup.Deleter{
		cleanup.Dismantle{Deleter: sound.Deleter},
		cleanup.Dismantle{Parts: sound.Parts, Deleter: cleanup.Scale{}},
		cleanup.Dismantle{Parts: sound.Parts, Deleter: sound},
		cleanup.Then(sound, sound),
	} {
		_, err := deleter.Needs()
		assert.ErrorContains(t, err, "Dismantle")
	}
}
