package rules

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{
	testcluster.CRD("argoproj.io/v1alpha1", "Workflow"), testcluster.CRD("tekton.dev/v1", "PipelineRun"),
}}}

func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

const aMonth = 30 * 24 * time.Hour

func parse(t *testing.T, rules string) *File {
	file, err := Parse("rules.yaml", strings.NewReader(header+rules))
	require.NoError(t, err)
	return file
}

// runLater runs the rules as if some time had passed.
func runLater(t *testing.T, config *rest.Config, file *File, scope cleanup.Scope, later time.Duration) (*cleanup.Report, error) {
	return file.Group(scope).Wrap(func(p cleanup.Pipeline) cleanup.Pipeline {
		p.Clock = testingclock.NewFakePassiveClock(time.Now().Add(later))
		return p
	}).Run(t.Context(), kubetest.Connect(t, config))
}

func object(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, metadata, rest)
}

func configMap(metadata string) string { return object("v1", "ConfigMap", metadata, "") }

func namespace(metadata string) string { return object("v1", "Namespace", metadata, "") }

func pod(metadata, status string) string {
	return object("v1", "Pod", metadata, "spec: {containers: [{name: a, image: a}]}, status: {"+status+"}")
}

func TestTheShippedExamples(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, shared.Options) // some rules take any Namespace that fits
	longAgo, soon := `"2020-01-01T00:00:00Z"`, time.Now().Add(aMonth).UTC().Format(`"2006-01-02T15:04:05.000000Z"`)
	workflow := func(name, phase string) string {
		return object("argoproj.io/v1alpha1", "Workflow", "name: "+name, "status: {phase: "+phase+", finishedAt: "+longAgo+"}")
	}
	pipelineRun := func(name, pipeline, succeeded string) string {
		return object("tekton.dev/v1", "PipelineRun", "name: "+name+", labels: {tekton.dev/pipeline: "+pipeline+"}",
			"status: {conditions: [{type: Succeeded, status: '"+succeeded+"', lastTransitionTime: "+longAgo+"}]}")
	}
	service := func(name, selector string) string {
		return object("v1", "Service", "name: "+name, "spec: {ports: [{port: 80}], selector: {"+selector+"}}")
	}
	deployment := func(name, label string) string {
		return object("apps/v1", "Deployment", "name: "+name, "spec: {selector: {matchLabels: {"+label+"}}, template: {metadata: {labels: {"+label+"}}, spec: {containers: [{name: a, image: a}]}}}")
	}
	cases := map[string]struct {
		objects string
		// first is created a second before the objects.
		first string
		want  outcomes
	}{
		"argo-workflows": {objects: workflow("done", "Succeeded") + workflow("broken", "Error") + workflow("running", "Running"), want: outcomes{"done": "deleted", "broken": "deleted"}},
		"empty-namespaces": {
			objects: namespace("name: idle, labels: {env: sandbox}") + namespace("name: busy, labels: {env: sandbox}") + pod("name: p, namespace: busy", "phase: Running"),
			want:    outcomes{"idle": "terminating"},
		},
		"expired": {
			objects: configMap("name: old, annotations: {janitor/ttl: 1d}") + configMap("name: redeployed, annotations: {janitor/ttl: 1d, deployment-time: "+soon+"}") + configMap("name: plain"),
			want:    outcomes{"old": "deleted"},
		},
		"finished-jobs":        {want: outcomes{"done": "deleted"}},
		"generated-configmaps": {first: configMap("name: app-2456789bcd"), objects: configMap("name: app-bcdfghkmt2") + configMap("name: app-settings"), want: outcomes{"app-2456789bcd": "deleted"}},
		"idle-services": {
			objects: service("idle", "app: a") + service("busy", "app: b") + service("manual", "") + object("discovery.k8s.io/v1", "EndpointSlice",
				"name: busy-1, labels: {kubernetes.io/service-name: busy}", "addressType: IPv4, endpoints: [{addresses: [10.1.1.1]}]"),
			want: outcomes{"idle": "patched"},
		},
		"lifetime-label": {
			objects: namespace("name: short, labels: {lifetime: 3d}") + namespace("name: long, labels: {lifetime: 9w}") + namespace("name: odd, labels: {lifetime: x}"),
			want:    outcomes{"short": "terminating", "odd": "unknown"},
		},
		"previews": {objects: namespace("name: pr-1, labels: {env: preview}") + namespace("name: pr-app, labels: {env: preview}") + namespace("name: pr-2"), want: outcomes{"pr-1": "warned"}},
		"stale-leases": {
			objects: object("coordination.k8s.io/v1", "Lease", "name: stale", `spec: {renewTime: "2020-01-01T00:00:00.000000Z"}`) + object("coordination.k8s.io/v1", "Lease", "name: held", "spec: {renewTime: "+soon+"}"),
			want:    outcomes{"stale": "deleted"},
		},
		"stuck-pods": {
			objects: pod("name: pending", "phase: Pending") + pod("name: fine", "phase: Running") +
				pod("name: looping", "phase: Running, containerStatuses: [{name: a, image: a, imageID: a, ready: false, restartCount: 9, state: {waiting: {reason: CrashLoopBackOff}}}]"),
			want: outcomes{"pending": "deleted", "looping": "deleted"},
		},
		"tekton-history": {
			first:   pipelineRun("oldest", "a", "True") + pipelineRun("only-failure", "a", "False") + pipelineRun("other", "b", "True") + pipelineRun("running", "a", "Unknown"),
			objects: pipelineRun("second", "a", "True") + pipelineRun("third", "a", "True"), want: outcomes{"oldest": "deleted"},
		},
		"trial-releases": {
			objects: kubetest.Record{Name: "trial", Labels: map[string]string{"kubesweep.io/ttl": "1w"}}.Document() + kubetest.Record{Name: "lasting"}.Document(),
			want:    outcomes{"sh.helm.release.v1.trial.v1": "warned"},
		},
		"temporary": {
			objects: namespace("name: temp-1") + configMap("name: scratch, namespace: temp-1") + configMap("name: kube-root-ca.crt, namespace: temp-1") + configMap("name: elsewhere"),
			want:    outcomes{"scratch": "deleted"},
		},
		"unlabelled-workloads": {objects: deployment("bare", "a: b") + deployment("labelled", "application: b"), want: outcomes{"bare": "patched"}},
	}
	paths, err := filepath.Glob("../../examples/kubesweep/rules/*.yaml")
	require.NoError(t, err)
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "sleep-at-night.yaml") }) // see TestANamespaceSleepsAtNight
	require.Len(t, paths, len(cases))
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			file, err := Load(path)
			require.NoError(t, err)
			require.NoError(t, file.Check(t.Context(), kubetest.Connect(t, env.Config)))
			ns := env.Namespace(t)
			env.Create(t, testcluster.Job(ns, "done", batchv1.JobComplete, time.Hour), testcluster.Job(ns, "running", "", 0))
			for _, earlier := range env.Apply(t, ns, cases[name].first) {
				kubetest.Eventually(t, "the second is over", func() bool { return time.Since(earlier.GetCreationTimestamp().Time) > time.Second })
			}
			env.Apply(t, ns, cases[name].objects)
			scope := cleanup.In(ns)
			if file.rules[0].selects(cleanup.Namespaces) || name == "temporary" {
				scope = cleanup.WholeCluster()
			}
			permissions, err := file.Group(scope).Permissions()
			require.NoError(t, err)
			report, err := runLater(t, env.UserWith(t, permissions), file, scope, aMonth)
			require.NoError(t, err)
			assert.Equal(t, cases[name].want, kubetest.Outcomes(report.Entries), report.Entries)
		})
	}
}

func TestAnExpressionThatFailsNeverMatches(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Apply(t, ns, configMap("name: bare"))
	list := "[" + strings.Repeat("1,", 99) + "1]"
	for _, when := range []string{`!(object.data.keep == "yes")`, `object.metadata.labels.team != "a"`, list + ".all(a, " + list + ".all(b, " + list + ".all(c, " + list + ".all(d, a == d))))"} {
		report, err := runLater(t, env.Config, parse(t, "  - {name: a, resources: [cm], when: '"+when+"'}"), cleanup.In(ns), 0)
		require.ErrorContains(t, err, "every candidate is unknown")
		assert.Equal(t, outcomes{"bare": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
	}
}

func TestAJoinThatCannotBeReadKeeps(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Apply(t, ns, configMap("name: one")+configMap("name: two"))
	proxy := kubetest.NewProxy(t, env.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Resource == "pods" {
			forward = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
		}
		forward.ServeHTTP(w, r)
	})
	report, err := runLater(t, proxy.Config, parse(t, "  - {name: a, resources: [cm], olderThan: 1d, unless: [{resource: pods}]}"), cleanup.In(ns), aMonth)
	assert.Error(t, err)
	assert.Equal(t, outcomes{"one": cleanup.Undecided, "two": cleanup.Undecided}, kubetest.Outcomes(report.Entries))
	assert.Equal(t, map[string]int{"list configmaps": 1, "list pods": 1}, proxy.Counts())
}

func TestFiftyRulesListMetadataOnce(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Apply(t, ns, configMap("name: a, labels: {team: t7}")+configMap("name: b, labels: {team: other}"))
	var text strings.Builder
	for i := range 50 {
		fmt.Fprintf(&text, "  - {name: r%d, resources: [cm], selector: team=t%[1]d, when: object.metadata.name != ''}\n", i)
	}
	proxy := kubetest.NewProxy(t, env.Config, nil)
	report, err := runLater(t, proxy.Config, parse(t, text.String()), cleanup.In(ns), 0)
	require.NoError(t, err)
	require.Len(t, report.Entries, 1)
	assert.Equal(t, "r7", report.Entries[0].Rule)
	assert.Equal(t, 2, proxy.Counts()["list configmaps"], "once for the rules, and once for the guard")
	for _, request := range proxy.Requests() {
		assert.True(t, request.Verb != "list" || strings.Contains(request.Accept, "PartialObjectMetadataList"), request)
	}
}

func TestCheckFindsWhatOnlyAClusterShows(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Connect(t, shared.Env(t).Config)
	for rule, want := range map[string]string{
		`resources: [pods], when: 'object.status.phaes == "Failed"'`:                 `status has no field "phaes": did you mean "phase"?`,
		`resources: [pods], when: '!has(object.spec.nodename)'`:                      `did you mean "nodeName"?`,
		`resources: [pods], when: 'object.spec.containers.exists(c, c.imag == "a")'`: `did you mean "image"?`,
		`resources: [deploy], when: 'object.spec.replicas != "0"'`:                   "never equals the string",
		`resources: [leases], olderThan: 1h, since: {field: spec.renewed}`:           `has no field "renewed"`,
		`resources: [pvc], when: 'object.spec.resources.requests.storage != 5'`:      "is a quantity",
		`resources: [confgmaps], olderThan: 1h`:                                      "confgmaps",
		`resources: [cm], olderThan: 1h, unless: [{resource: pdos}]`:                 "pdos",
	} {
		err := parse(t, "  - {name: a, "+rule+"}").Check(t.Context(), cluster)
		assert.ErrorIs(t, err, cleanup.ErrInvalid, rule)
		assert.ErrorContains(t, err, "rules.yaml:4: ")
		assert.ErrorContains(t, err, want)
	}
	file, err := Load("testdata/v1.yaml")
	require.NoError(t, err)
	assert.NoError(t, file.Check(t.Context(), cluster))
}

func TestOrphanedKnowsMoreKinds(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	env.Apply(t, ns, object("v1", "Service", "name: unbacked", "spec: {ports: [{port: 80}], selector: {app: nothing}}"))
	report, err := runLater(t, env.Config, parse(t, "  - {name: a, resources: [svc], olderThan: 1d, orphaned: unreferenced}"), cleanup.In(ns), aMonth)
	require.NoError(t, err)
	assert.Equal(t, outcomes{"unbacked": cleanup.Deleted}, kubetest.Outcomes(report.Entries))
}

func TestARunThatIsStillWantedStays(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	const tracked = ", annotations: {argocd.argoproj.io/tracking-id: 'shop:x'}"
	workflow := func(metadata string) string {
		return object("argoproj.io/v1alpha1", "Workflow", metadata, `status: {phase: Succeeded, finishedAt: "2020-01-01T00:00:00Z"}`)
	}
	env.Apply(t, ns, workflow("name: unarchived, labels: {workflows.argoproj.io/workflow-archiving-status: Pending}")+
		workflow("name: archived, labels: {workflows.argoproj.io/workflow-archiving-status: Archived}")+workflow("name: tracked-workflow"+tracked)+
		object("tekton.dev/v1", "PipelineRun", "name: tracked-run"+tracked, `status: {conditions: [{type: Succeeded, status: 'True', lastTransitionTime: "2020-01-01T00:00:00Z"}]}`))
	run := func(more string) outcomes {
		report, err := runLater(t, env.Config, parse(t, "  - {name: a, resources: [workflows, pipelineruns], finished: {succeeded: 1h}"+more+"}"), cleanup.In(ns), 0)
		require.NoError(t, err)
		return kubetest.Outcomes(report.Entries)
	}
	assert.Equal(t, outcomes{"archived": cleanup.Deleted}, run(""))
	assert.Equal(t, outcomes{"tracked-workflow": cleanup.Deleted, "tracked-run": cleanup.Deleted}, run(", includeGitOps: true"))
}
