package cleanup_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// inOrder deletes all objects of each resource, one resource a step.
func (w world) inOrder(resources ...cleanup.Resource) (sequence cleanup.Sequence) {
	for _, resource := range resources {
		pipeline := w.deleteAll()
		pipeline.Selector = cleanup.Query{Resource: resource}
		sequence.Steps = append(sequence.Steps, cleanup.Step{Name: string(resource), Pipeline: pipeline, Timeout: kubetest.Patience})
	}
	return sequence
}

func TestASequenceAdvancesOnlyWhenAStepIsDone(t *testing.T) {
	w := newWorld(t)
	first, second := w.configMap("first", held(hold)), w.secret("second")
	sequence := w.inOrder("cm", "secrets")

	for range 2 {
		report, err := sequence.Advance(t.Context(), w.cluster)
		require.NoError(t, err)
		assert.Equal(t, outcomes{"first": cleanup.Terminating}, kubetest.Outcomes(report.Entries))
		assert.False(t, report.Done())
		assert.Equal(t, 5*time.Second, report.RequeueAfter())
	}

	hurried := w.inOrder("cm", "secrets")
	hurried.Steps[0].Timeout = time.Second
	_, err := hurried.Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, `step "cm" is not done, so these were not started: "secrets"`)
	w.AssertKept(t, second)

	sequence.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Outcome == cleanup.Terminating {
			w.Patch(t, first, release)
		}
	})}
	report := w.run(sequence)
	assert.Equal(t, outcomes{"first": cleanup.Deleted, "second": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
	assert.Equal(t, "secrets", report.Entries[1].Step)
	assert.True(t, report.Done())
}

func TestAProtectedObjectStopsASequence(t *testing.T) {
	w := newWorld(t)
	w.configMap("marked", labelled(cleanup.KeepMark, "true"))
	later := w.secret("later")

	_, err := w.inOrder("cm", "secrets").Run(t.Context(), w.cluster)
	assert.ErrorContains(t, err, "is not done (1 protected, 0 unknown, 0 failed)")
	w.AssertKept(t, later)

	assert.False(t, w.run(w.inOrder("secrets", "cm")).Done(), "in the last step it stops nothing")
}

func TestASequenceIsCheckedBeforeItsFirstWrite(t *testing.T) {
	w := newWorld(t)
	w.configMaps(2)
	w.secret("blocker")
	proxy := w.through(nil)
	absent := func(resource cleanup.Resource) []cleanup.Precondition {
		return []cleanup.Precondition{kubetest.NoneIn(w.ns, resource)}
	}
	for want, test := range map[string]struct {
		change   func(*cleanup.Sequence)
		sentinel error
	}{
		"3 objects would be":             {func(s *cleanup.Sequence) { s.Limit = cleanup.AtMost(2) }, cleanup.ErrRefused},
		"the limit is 0":                 {func(s *cleanup.Sequence) { s.Steps[1].Pipeline.Limit = cleanup.AtMost(0) }, cleanup.ErrRefused},
		"blocker exists: it is in use":   {func(s *cleanup.Sequence) { s.Preconditions = absent(cleanup.Secrets) }, cleanup.ErrRefused},
		"precondition could not be chec": {func(s *cleanup.Sequence) { s.Preconditions = absent("gadgets.example.com") }, nil},
		"ambiguous":                      {func(s *cleanup.Sequence) { s.Steps[1].Pipeline.Selector = cleanup.Query{Resource: "twin"} }, cleanup.ErrInvalid},
		"cannot exclude": {func(s *cleanup.Sequence) {
			s.Steps[1].Pipeline.Selector = cleanup.Kinds{Resources: []cleanup.Resource{"*"}, Except: []cleanup.Resource{"secretts"}}
		}, cleanup.ErrInvalid},
		"configmps":          {func(s *cleanup.Sequence) { s.Steps[1].Pipeline.Selector = cleanup.Query{Resource: "configmps"} }, cleanup.ErrNotServed},
		"could wait forever": {func(s *cleanup.Sequence) { s.Steps[1].Timeout = 0 }, cleanup.ErrInvalid},
		"a name of its own":  {func(s *cleanup.Sequence) { s.Steps[1].Name = "cm" }, cleanup.ErrInvalid},
		"no steps":           {func(s *cleanup.Sequence) { s.Steps = nil }, cleanup.ErrInvalid},
	} {
		sequence := w.inOrder("cm", "secrets")
		test.change(&sequence)
		_, err := sequence.Run(t.Context(), w.cluster)
		assert.ErrorContains(t, err, want)
		if test.sentinel != nil {
			assert.ErrorIs(t, err, test.sentinel)
		}
	}
	for _, write := range proxy.Writes() {
		assert.Equal(t, "selfsubjectaccessreviews", write.Resource)
	}
}

func TestALimitHoldsForWhatAppearsMidSequence(t *testing.T) {
	w := newWorld(t)
	w.configMap("first")
	w.secret("second")
	w.through(beforeFirstWrite(func() { w.secret("third") }))
	sequence := w.inOrder("cm", "secrets")
	sequence.Limit = cleanup.AtMost(2)

	report, err := sequence.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "3 objects would be")
	assert.NotErrorIs(t, err, cleanup.ErrRefused, "something was written")
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 1, cleanup.Planned: 2}, report.Counts)
}

func TestPreflightGivesAllThatIsMissingAsRoles(t *testing.T) {
	w := newWorld(t)
	first := w.configMap("first")
	w.widget("last")
	sequence := w.inOrder("cm", "secrets", "wd")
	partial, err := w.inOrder("cm").Permissions()
	require.NoError(t, err)
	w.Grant(t, w.ns, partial)
	config, err := w.User(w.ns)
	require.NoError(t, err)
	w.cluster = kubetest.Connect(t, config)

	_, err = sequence.Run(t.Context(), w.cluster)

	assert.ErrorIs(t, err, cleanup.ErrRefused)
	w.AssertKept(t, first)
	denied, ok := errors.AsType[*cleanup.PermissionError](err)
	require.True(t, ok, err)
	summary, roles, _ := strings.Cut(denied.Error(), "\n")
	assert.Contains(t, summary, "delete secrets, list secrets, delete widgets.example.com, list widgets.example.com")

	w.Grant(t, w.ns, kubetest.ParseRoles(t, roles))
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 2}, w.run(sequence).Counts)
}

// onOutcome calls a function whenever the object of that name has that outcome.
func onOutcome(name string, outcome cleanup.Outcome, call func()) []cleanup.Observer {
	return []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Name == name && seen.Outcome == outcome {
			call()
		}
	})}
}

func TestASequenceLooksAgain(t *testing.T) {
	for name, during := range map[string]string{"its own step's wait": "slow-cm", "a later step's wait": "slow-secret"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			slow := map[string]client.Object{"slow-cm": w.configMap("slow-cm", held(hold)), "slow-secret": w.secret("slow-secret", held(hold))}
			w.configMap("wanted")
			var successor client.Object
			sequence := w.inOrder("cm", "secrets")
			sequence.Steps[0].Pipeline.Predicate = cleanup.Not(cleanup.Name("wanted"))
			for name, object := range slow {
				sequence.Observers = append(sequence.Observers, onOutcome(name, cleanup.Terminating, func() {
					if w.Patch(t, object, release); name == during {
						successor = w.configMap("successor")
					}
				})...)
			}

			report := w.run(sequence)

			w.AssertGone(t, successor)
			assert.Equal(t, map[cleanup.Outcome]int{cleanup.Deleted: 3, cleanup.Kept: 1}, report.Counts)
			assert.Equal(t, []string{"cm", "cm", "secrets"}, []string{report.Entries[0].Step, report.Entries[1].Step, report.Entries[2].Step})
		})
	}
}

func TestAnObjectThatKeepsComingBackFailsASequence(t *testing.T) {
	w := newWorld(t)
	w.configMap("phoenix")
	later := w.secret("later")
	sequence := w.inOrder("cm", "secrets")
	sequence.Observers = onOutcome("phoenix", cleanup.Deleted, func() { w.configMap("phoenix") })

	_, err := sequence.Run(t.Context(), w.cluster)

	assert.ErrorContains(t, err, "keeps putting objects back: ConfigMap "+w.ns+"/phoenix")
	w.AssertKept(t, later)
}

func TestLookingAgainRepeatsNoWorkAndUndoesNoOrder(t *testing.T) {
	w := newWorld(t)
	w.configMap("unmarked")
	marked := w.configMap("marked", labelled("seen", "true"))
	proxy := w.through(nil)
	sequence := w.inOrder("cm", "configmaps", "configmap")
	sequence.Steps[0].Pipeline.Predicate = cleanup.Labels("!seen")
	sequence.Steps[1].Pipeline.Deleter = cleanup.Strip{Labels: []string{"seen"}}
	sequence.Steps[2].Pipeline.Deleter = deleterFunc{cleanup.Needs{Patches: true}, func(ctx context.Context, target *cleanup.Target) error {
		return target.Patch(ctx, []byte(`{"data":{"swept":"yes"}}`))
	}}

	assert.True(t, w.run(sequence).Done())

	w.AssertKept(t, marked)
	assert.Equal(t, 2, proxy.Counts()["patch configmaps"])
}
