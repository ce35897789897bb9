package ttl_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/ttl"
)

const (
	ownTTL, ownExpires, ownRenewed = "kubesweep.io/ttl", "kubesweep.io/expires", "kubesweep.io/renewed-at"
	janitorTTL, janitorExpires     = "janitor/ttl", "janitor/expires"
	kyvernoTTL                     = "cleanup.kyverno.io/ttl"
	twinTTL, twinRefreshed         = "k8s-ttl-controller.twin.sh/ttl", "k8s-ttl-controller.twin.sh/refreshed-at"
)

var allMarks = ttl.Marks{Dialects: []ttl.Dialect{ttl.Kubesweep, ttl.KubeJanitor, ttl.Kyverno, ttl.TTLController}}

// withTTL is two days old at noon.
func withTTL(labels, annotations pairs) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ci", Name: "marked", Labels: labels, Annotations: annotations, CreationTimestamp: metav1.NewTime(noon.Add(-2 * day)),
	}}
}

func TestMarks(t *testing.T) {
	const ranOut, forever = "match: .*ran out", "keep: .*never runs out"
	for _, c := range []struct {
		labels, annotations pairs
		want                string
	}{
		{want: "keep: has no TTL label or annotation"},
		{labels: pairs{ownTTL: "1.5d"}, want: "match: created 2d ago, so kubesweep.io/ttl=1.5d ran out 12h ago$"},
		{annotations: pairs{ownTTL: " 3 Days "}, want: "keep: .*runs out in 24h"},
		{annotations: pairs{ownTTL: "2d"}, want: ranOut},
		{annotations: pairs{ownTTL: "0s"}, want: ranOut},
		{annotations: pairs{ownTTL: " Forever"}, want: forever},
		{annotations: pairs{ownTTL: "0"}, want: "unknown: .*now or never"},
		{annotations: pairs{ownTTL: "30"}, want: `unknown: kubesweep.io/ttl is "30": a number needs a unit`},
		{annotations: pairs{ownTTL: ""}, want: "unknown: .*not a duration"},
		{annotations: pairs{ownTTL: "2026-01-02"}, want: "unknown: .*a date belongs in kubesweep.io/expires"},
		{annotations: pairs{ownTTL: strings.Repeat("9", 200_000)}, want: `unknown: kubesweep.io/ttl is "9{40}": longer than`},
		{labels: pairs{ownTTL: "1h"}, annotations: pairs{ownTTL: "1w"}, want: "keep: .*runs out in 5d"},
		{labels: pairs{ownExpires: "2026-03-10"}, want: "match: .*ran out 12h ago"},
		{annotations: pairs{ownExpires: "2026-03-10T11:00:00-02:00"}, want: "keep: .*runs out in 60m"},
		{annotations: pairs{ownExpires: "0001-01-01T00:00:00Z"}, want: "unknown: .*never set"},
		{annotations: pairs{ownExpires: "2026-01-02", ownTTL: "forever"}, want: forever},
		{annotations: pairs{ownTTL: "1d", ownRenewed: "2026-03-10T11:00:00Z"}, want: "keep: renewed 60m ago.*in 23h"},
		{annotations: pairs{ownTTL: "3d", ownRenewed: "2020-01-01"}, want: "keep: created"},
		{annotations: pairs{ownTTL: "1d", ownRenewed: "yesterday"}, want: "unknown: kubesweep.io/renewed-at"},

		{annotations: pairs{janitorTTL: "1d"}, want: ranOut},
		{annotations: pairs{janitorTTL: "0s"}, want: forever},
		{annotations: pairs{janitorTTL: "FOREVER"}, want: forever},
		{annotations: pairs{janitorTTL: ""}, want: "keep: has no TTL label or annotation"},
		{annotations: pairs{janitorTTL: "1d12h"}, want: "unknown: .*kube-janitor takes"},
		{annotations: pairs{janitorTTL: "99999999w"}, want: "unknown: .*292 years"},
		{annotations: pairs{janitorTTL: "forever", janitorExpires: "2026-3-9T8:5"}, want: ranOut},
		{annotations: pairs{janitorTTL: "9d", janitorExpires: "2026-03-11"}, want: "keep: .*runs out in 12h"},
		{annotations: pairs{janitorExpires: "2026-03-09T08:00:00+01:00"}, want: "unknown: .*not a real date"},
		{labels: pairs{janitorTTL: "1d"}, want: "unknown: janitor/ttl is a label, and is only read as an annotation"},
		{labels: pairs{janitorTTL: "1d"}, annotations: pairs{janitorTTL: "1d"}, want: ranOut},

		{labels: pairs{kyvernoTTL: "0"}, want: ranOut},
		{labels: pairs{kyvernoTTL: "1.5h"}, want: ranOut},
		{labels: pairs{kyvernoTTL: "3days"}, want: "keep: .*runs out in 24h"},
		{labels: pairs{kyvernoTTL: "2026-03-10T130000Z"}, want: "keep: .*runs out in 60m"},
		{labels: pairs{kyvernoTTL: "2026-03-10"}, want: ranOut},
		{labels: pairs{kyvernoTTL: "1.5d"}, want: "unknown: .*Kyverno"},
		{labels: pairs{kyvernoTTL: "P1M"}, want: "unknown: .*Kyverno"},
		{labels: pairs{kyvernoTTL: "1y2d"}, want: "unknown: .*no fixed length"},
		{labels: pairs{kyvernoTTL: "200000d"}, want: "unknown: .*292 years"},
		{annotations: pairs{kyvernoTTL: "1h"}, want: "unknown: .*only read as a label"},

		{annotations: pairs{twinTTL: "0"}, want: ranOut},
		{annotations: pairs{twinTTL: "1w1.5d"}, want: "keep: .*runs out in 6d12h"},
		{annotations: pairs{twinTTL: "-1h"}, want: "unknown: .*negative"},
		{annotations: pairs{twinTTL: "1 day"}, want: "unknown: .*k8s-ttl-controller takes"},
		{annotations: pairs{twinTTL: "1d", twinRefreshed: "2026-03-10T11:00:00Z"}, want: "keep: renewed"},
		{annotations: pairs{twinTTL: "3d", twinRefreshed: "2026-01-01T00:00:00Z"}, want: "match: renewed"},

		{labels: pairs{kyvernoTTL: "1h"}, annotations: pairs{janitorTTL: "1d", ownTTL: "1m"}, want: "match: .*; .*; "},
		{labels: pairs{kyvernoTTL: "3d"}, annotations: pairs{janitorTTL: "1d", twinTTL: "4d"}, want: "keep: .*runs out in 2d"},
		{labels: pairs{kyvernoTTL: "1h"}, annotations: pairs{janitorTTL: "0d"}, want: forever},
		{labels: pairs{kyvernoTTL: "1h"}, annotations: pairs{ownTTL: "soon"}, want: "unknown"},
	} {
		assert.Regexp(t, "^"+c.want, judge(t, allMarks, withTTL(c.labels, c.annotations)).String(), "%.80v %.80v", c.labels, c.annotations)
	}
}

func TestOnlyTheChosenDialectsAreRead(t *testing.T) {
	object := withTTL(nil, pairs{janitorTTL: "1d"})
	assert.Equal(t, "keep: has no TTL label or annotation", judge(t, ttl.Marks{}, object).String())
	assert.True(t, judge(t, ttl.Marks{Dialects: []ttl.Dialect{ttl.KubeJanitor}}, object).IsMatch())
}

func TestATTLSaysWhenItRunsOut(t *testing.T) {
	assert.Equal(t, noon.Add(2*day), judge(t, allMarks, withTTL(pairs{kyvernoTTL: "4d"}, pairs{ownTTL: "3d"})).Until().UTC())
}

func TestATTLOnAControlledObjectIsNotActedOn(t *testing.T) {
	w := newWorld(t)
	controller, replaced := &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "controller")}, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "controller")}
	w.Create(t, controller)
	replaced.UID = "an-earlier-one"
	for name, owner := range map[string]*corev1.Secret{"controlled": controller, "abandoned": replaced} {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: name, Labels: pairs{ownTTL: "0s"}}}
		w.Own(t, owner, object)
		w.Create(t, object)
	}

	const controlled = "kept: is left to Secret controller"
	narrow := w
	narrow.config = w.UserWith(t, cleanup.Permissions{Cluster: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "delete"}}}})
	narrow.expect(cleanup.ConfigMaps, ttl.Marks{}, pairs{"controlled": controlled, "abandoned": controlled})

	looking, blind := ttl.Marks{Controllers: []cleanup.Resource{"secret"}}, w
	blind.config = kubetest.NewProxy(t, w.Config, failing("secrets", false)).Config
	seen, err := blind.sweep(cleanup.ConfigMaps, looking)
	assert.Error(t, err)
	assert.Regexp(t, controlled, seen["abandoned"])

	w.expect(cleanup.ConfigMaps, looking, pairs{"controlled": controlled, "abandoned": "deleted"})
	w.expect(cleanup.ConfigMaps, ttl.Marks{IncludeControlled: true}, pairs{"controlled": "deleted"})
}

func TestAServicesTTLDoesNotTakeItsEndpoints(t *testing.T) {
	w := newWorld(t)
	endpoints := kubetest.Custom("v1", "Endpoints", w.ns, "web")
	endpoints.SetLabels(pairs{ownTTL: "0s"})
	require.NoError(t, w.Client.Create(t.Context(), endpoints, client.FieldOwner("kube-controller-manager")))
	w.expect("endpoints", ttl.Marks{}, pairs{"web": "kept: is left to Service web"})
}

func TestAnExpiredJobThatGitOpsTracksIsKept(t *testing.T) {
	w := newWorld(t)
	job := testcluster.Job(w.ns, "migrate", batchv1.JobComplete, day)
	job.Labels = pairs{ownTTL: "0s", "kustomize.toolkit.fluxcd.io/name": "apps"}
	w.Create(t, job)
	w.expect(cleanup.Jobs, ttl.Marks{}, pairs{"migrate": "kept: .*Flux tracks it"})
	w.expect(cleanup.Jobs, ttl.Marks{IncludeGitOps: true}, pairs{"migrate": "deleted"})
}
