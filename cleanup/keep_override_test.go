package cleanup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func TestAnOverrideChoosesTheMarksThatCount(t *testing.T) {
	w := newWorld(t)
	const flux = "kustomize.toolkit.fluxcd.io/prune"
	w.configMap("ours", labelled(cleanup.KeepMark, "true"))
	w.configMap("until", labelled(cleanup.KeepUntilMark, "2099-01-01"))
	w.configMap("flux", labelled(flux, "disabled"))
	w.secret("dependant", annotated("helm.sh/resource-policy", "keep"), w.ownedBy(w.configMap("helm")))
	goes := func(override cleanup.Override) (names []string) {
		pipeline := w.deleteAll()
		pipeline.Override = override
		for _, entry := range w.plan(pipeline).Entries {
			if entry.Outcome == cleanup.Planned {
				names = append(names, entry.Name)
			}
		}
		return names
	}
	all := []string{cleanup.AnyKeepMark}
	assert.Empty(t, goes(cleanup.Override{}))
	assert.Equal(t, []string{"flux"}, goes(cleanup.Override{KeepMarks: []string{flux}}))
	assert.Equal(t, []string{"helm"}, goes(cleanup.Override{KeepMarks: all, Except: []string{flux, cleanup.KeepMark}}))
	assert.Equal(t, []string{"flux", "helm", "ours", "until"}, goes(cleanup.Override{KeepMarks: all}))

	for _, mistaken := range []cleanup.Override{{KeepMarks: all, Except: []string{"fluxcd.io/prune"}}, {KeepMarks: all, Except: all}, {Except: []string{flux}}, {Parent: &corev1.Pod{}}} {
		pipeline := w.deleteAll()
		pipeline.Override = mistaken
		assert.ErrorIs(t, pipeline.Validate(), cleanup.ErrInvalid)
	}
}

func TestKeepUntilEnds(t *testing.T) {
	w := newWorld(t)
	w.configMap("yesterday", labelled(cleanup.KeepUntilMark, "2030-01-14"))
	w.configMap("today", labelled(cleanup.KeepUntilMark, "2030-01-15"))
	w.configMap("morning", annotated(cleanup.KeepUntilMark, " 2030-01-15 12:30 +01:00"))
	w.configMap("soon", labelled(cleanup.KeepUntilMark, "2030-01-15T120500Z"))
	w.configMap("both", labelled(cleanup.KeepUntilMark, "2030-01-01"), annotated(cleanup.KeepUntilMark, "2030-02-01"))
	w.configMap("unreadable", labelled(cleanup.KeepUntilMark, "friday"))
	w.secret("dependant", labelled(cleanup.KeepUntilMark, "2030-02-01"), w.ownedBy(w.configMap("owner")))
	pipeline := w.deleteAll()
	pipeline.Clock = testingclock.NewFakePassiveClock(time.Date(2030, 1, 15, 12, 0, 0, 0, time.UTC))

	report := w.run(pipeline)

	assert.Equal(t, outcomes{
		"yesterday": "deleted", "morning": "deleted", "today": "protected", "soon": "protected", "both": "protected", "unreadable": "protected", "owner": "protected",
	}, kubetest.Outcomes(report.Entries))
	assert.Contains(t, kubetest.Reasons(report.Entries)["today"], "ends at 2030-01-16T00:00:00Z")
	assert.InDelta(t, 5, report.RequeueAfter().Minutes(), 0.1)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "/unreadable is kept for good by kubesweep.io/keep-until, whose value is not a real date")
}

func TestADrainEmptiesItsNodeOrIsNotDone(t *testing.T) {
	w := newWorld(t)
	node := &corev1.Node{ObjectMeta: kubetest.Meta("", w.ns)}
	w.Create(t, node)
	pod := func(namespace, name string, edits ...edit) client.Object {
		pod := testcluster.Pod(namespace, w.ns+name, corev1.PodRunning, time.Hour)
		pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = node.Name, new(int64(0))
		return w.add(pod, edits...)
	}
	system, marked, agent := pod("kube-system", "-system"), pod(w.ns, "-marked", labelled(cleanup.KeepMark, "true")), pod(w.ns, "-agent", w.ownedBy(node))
	unaware := drain(node.Name).Steps[1].Pipeline
	unaware.Override.SystemNamespaces = false
	assert.Contains(t, kubetest.Reasons(w.plan(unaware).Entries)[system.GetName()], "is in a system namespace")
	unaware.Scope = unaware.Scope.Except("kube-system")
	assert.NotContains(t, kubetest.Outcomes(w.plan(unaware).Entries), system.GetName())

	w.asLeastPrivileged(drain(node.Name))
	assert.True(t, w.run(drain(node.Name)).Done())

	w.AssertGone(t, system, marked)
	w.AssertKept(t, agent)
	require.NoError(t, w.Client.Get(t.Context(), client.ObjectKeyFromObject(node), node))
	assert.True(t, node.Spec.Unschedulable)
	assert.Empty(t, w.run(drain(node.Name)).Entries)
}
