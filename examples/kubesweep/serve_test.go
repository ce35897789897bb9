package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// served is one "kubesweep serve" in this process.
type served struct {
	t    *testing.T
	stop func()
	mu   sync.Mutex
	log  strings.Builder
}

func (s *served) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *served) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *served) awaitLog(pattern string) (found []string) {
	s.t.Helper()
	kubetest.Eventually(s.t, "the log has "+pattern, func() bool {
		found = regexp.MustCompile(pattern).FindStringSubmatch(s.logged())
		return found != nil
	})
	return found
}

func (s *served) get(path, host string) (code int, body string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.awaitLog(`"address":"([^"]+)"`)[1]+path, nil)
	require.NoError(s.t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(text)
}

func (s *served) awaitMetric(line string) {
	s.t.Helper()
	kubetest.Eventually(s.t, "the metrics have "+line, func() bool {
		_, metrics := s.get("/metrics", "")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

// serve returns once the server is ready.
func serve(t *testing.T, config *rest.Config, args ...string) *served {
	ctx, cancel := context.WithCancel(context.Background())
	s, ended := &served{t: t}, make(chan int)
	args = slices.Concat([]string{"serve", "--listen=127.0.0.1:0", "--kubeconfig", kubetest.Kubeconfig(t, config)}, args)
	go func() { ended <- program().Run(ctx, args, cli.Streams{Out: io.Discard, Err: s}) }()
	s.stop = sync.OnceFunc(func() { cancel(); assert.Zero(t, <-ended, s.logged()) })
	t.Cleanup(func() {
		if s.stop(); t.Failed() {
			t.Log(s.logged())
		}
	})
	kubetest.Eventually(t, "it is ready", func() bool { code, _ := s.get("/readyz", ""); return code == http.StatusOK })
	return s
}

func rulesOf(rules ...string) string {
	return "apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n- " + strings.Join(rules, "\n- ") + "\n"
}

func labelledMap(t *testing.T, env *kubetest.Env, ns, name, key, value string) client.Object {
	configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, name)}
	configMap.Labels = map[string]string{key: value}
	env.Create(t, configMap)
	return configMap
}

func TestServeActsOnTimeWithOneWatchAndNoScan(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, folder := env.Namespace(t), t.TempDir()
	opens := time.Now().Add(6 * time.Second).UTC().Format(time.RFC3339)
	file := kubetest.File(t, rulesOf(
		"{name: expired, resources: [configmaps], ttl: [kubesweep]}", "{name: stale, resources: [configmaps], selector: stale, warn: 2s}",
		`{name: nightly, resources: [configmaps], selector: nightly, during: ["`+opens+`/2099-01-01"]}`,
	))
	args := []string{"-f", file, "-n", ns, "--backup", folder}
	proxy := kubetest.NewProxy(t, env.UserWith(t, kubetest.PrintedRBAC(t, program(), slices.Concat([]string{"serve"}, args)...)), nil)
	nightly, later := labelledMap(t, env, ns, "nightly", "nightly", "yes"), labelledMap(t, env, ns, "tomorrow", "kubesweep.io/ttl", "1d")
	s := serve(t, proxy.Config, args...)

	env.AwaitGone(t, labelledMap(t, env, ns, "short-lived", "kubesweep.io/ttl", "2s"), labelledMap(t, env, ns, "warned", "stale", "yes"), nightly)

	env.AssertKept(t, later)
	assert.Equal(t, 1, proxy.Counts()["watch configmaps"])
	assert.Equal(t, 1, strings.Count(s.logged(), "a full run has ended"))
	for _, line := range []string{
		`kubesweep_objects_total{outcome="deleted",task="expired"} 1`, `kubesweep_objects_total{outcome="deleted",task="stale"} 1`,
		`kubesweep_objects_total{outcome="deleted",task="nightly"} 1`, `kubesweep_objects_due{task="expired"} 1`, "kubesweep_permissions_missing 0",
	} {
		s.awaitMetric(line)
	}
	_, metrics := s.get("/metrics", "")
	assert.NotContains(t, metrics, "short-lived")
	code, page := s.get("/", "localhost:8080")
	assert.Equal(t, http.StatusOK, code)
	assert.Regexp(t, `(?s)expired.*tomorrow.*short-lived`, page)
	code, _ = s.get("/", "rebound.example.com")
	assert.Equal(t, http.StatusForbidden, code)

	s.stop()
	restored := kubetest.Run(t, program(), env.Config, "restore", folder, "--run", s.awaitLog(`"run":"([^"]+)"`)[1], "-o", "json")
	assert.Zero(t, restored.Code, restored.Stderr)
	assert.Len(t, restored.Entries(t), 3)
}

func TestServeCountsABriefUse(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{})
	ns := env.Namespace(t)
	used, unused := labelledMap(t, env, ns, "nightly-settings", "a", "b"), labelledMap(t, env, ns, "forgotten", "a", "b")
	args := []string{"-n", ns, "-f", kubetest.File(t, rulesOf("{name: unused-configmaps, resources: [configmaps], orphaned: unreferenced, olderThan: 1s, warn: 30d}"))}
	s := serve(t, env.UserWith(t, kubetest.PrintedRBAC(t, program(), slices.Concat([]string{"serve"}, args)...)), args...)
	warningOf := func(object client.Object) string {
		return env.Live(t, object).Annotations["warning.kubesweep.io/unused-configmaps"]
	}
	kubetest.Eventually(t, "both are warned", func() bool { return warningOf(used) != "" && warningOf(unused) != "" })
	untouched := env.Live(t, unused).ResourceVersion

	pod := testcluster.Pod(ns, "nightly", corev1.PodPending, 0)
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: used.GetName()}}}}
	require.NoError(t, env.Client.Create(t.Context(), pod))
	require.NoError(t, env.Client.Delete(t.Context(), pod))

	s.awaitLog(`"name":"nightly-settings","reason":"[^"]*Pod [^"]*nightly[^"]*its warning is withdrawn"[^$]*"msg":"warned"`)
	assert.Equal(t, untouched, env.Live(t, unused).ResourceVersion)
}

func TestServeReloadsWithinItsLimit(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, file := env.Namespace(t), filepath.Join(t.TempDir(), "rules.yaml")
	write := func(rule string) { require.NoError(t, os.WriteFile(file, []byte(rulesOf(rule)), 0o600)) }
	write("{name: first, resources: [configmaps], selector: first}")
	s := serve(t, env.Config, "-f", file, "-n", ns, "--max-deletions", "3")
	env.AwaitGone(t, labelledMap(t, env, ns, "one", "first", ""))

	write("{name: first, resources: [configmaps], selectr: first}")
	s.awaitMetric("kubesweep_rules_last_reload_successful 0")
	env.AwaitGone(t, labelledMap(t, env, ns, "two", "first", ""))

	three := labelledMap(t, env, ns, "three", "second", "")
	write("{name: second, resources: [configmaps], selector: second}")
	env.AwaitGone(t, three)
	four := labelledMap(t, env, ns, "four", "second", "")
	s.awaitMetric(`kubesweep_runs_total{result="failure",task="second"} 1`)
	env.AssertKept(t, four)
	_, metrics := s.get("/metrics", "")
	assert.Contains(t, metrics, "kubesweep_rules_last_reload_successful 1")
	assert.NotContains(t, metrics, `task="first"`)
}

func TestServeFollowsAKindThatComesAndGoes(t *testing.T) {
	t.Parallel()
	env := kubetest.Start(t, testcluster.Options{})
	ns := env.Namespace(t)
	s := serve(t, env.Config, "-n", ns, "-f", kubetest.File(t, rulesOf(
		"{name: comets, resources: [comets.example.com], names: ['*']}", "{name: stale, resources: [configmaps], selector: stale}",
	)))
	s.awaitLog(`cleanup failed.*comets`)
	for round := range 2 {
		crd, comet := testcluster.CRD("example.com/v1", "Comet"), kubetest.Custom("example.com/v1", "Comet", ns, "halley")
		env.Create(t, crd)
		kubetest.Eventually(t, "the kind is served", func() bool { return env.Client.Create(t.Context(), comet) == nil })
		env.AwaitGone(t, comet)
		require.NoError(t, env.Client.Delete(t.Context(), crd))
		env.AwaitGone(t, crd, labelledMap(t, env, ns, fmt.Sprint("stale", round), "stale", ""))
	}
}

func TestOnlyTheLeaderActs(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	args := []string{"-n", ns, "--leader-elect", "-f", kubetest.File(t, rulesOf("{name: stale, resources: [configmaps], selector: stale}"))}
	config := env.UserWith(t, kubetest.PrintedRBAC(t, program(), slices.Concat([]string{"serve"}, args)...))
	first, second := serve(t, config, args...), serve(t, config, args...)
	env.AwaitGone(t, labelledMap(t, env, ns, "one", "stale", ""))
	second.awaitMetric("kubesweep_leader 0")
	assert.NotContains(t, second.logged(), `"deleted"`)

	first.stop()

	env.AwaitGone(t, labelledMap(t, env, ns, "two", "stale", ""))
	second.awaitMetric("kubesweep_leader 1")
}

func TestServeNamesTheRightsThatItLacks(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	args := []string{"-n", ns, "-f", kubetest.File(t, rulesOf("{name: stale, resources: [configmaps], selector: stale}"))}
	stale, config := labelledMap(t, env, ns, "stale", "stale", ""), env.UserWith(t, kubetest.PrintedRBAC(t, program(), slices.Concat([]string{"serve", "--dry-run"}, args)...))

	dry := serve(t, config, append(args, "--dry-run")...)
	dry.awaitMetric(`kubesweep_objects_total{outcome="planned",task="stale"} 1`)
	assert.NotContains(t, dry.logged(), "ERROR")
	env.Grant(t, ns, kubetest.PrintedRBAC(t, program(), slices.Concat([]string{"serve", "--dry-run"}, args)...))
	s := serve(t, env.Config, append(args, "--as", ns, "--every", "1s")...)

	s.awaitLog(`"permissions are missing".*not allowed to delete configmaps\. `)
	s.awaitMetric("kubesweep_permissions_missing 1")
	env.AssertKept(t, stale)

	env.Grant(t, ns, kubetest.PrintedRBAC(t, program(), append([]string{"serve"}, args...)...))
	s.awaitMetric("kubesweep_permissions_missing 0")
	env.AwaitGone(t, stale)
}

func TestARuleThatCanJudgeNothingFails(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	file := kubetest.File(t, rulesOf(`{name: blind, resources: [configmaps], names: ['app-*'], when: 'object.metadata.labels.stale == "true"'}`))
	labelledMap(t, env, ns, "app-1", "other", "")
	labelledMap(t, env, ns, "no-candidate", "other", "")
	blind := kubetest.Run(t, program(), env.Config, "run", "-f", file, "-n", ns)
	assert.Equal(t, 1, blind.Code)
	assert.Contains(t, blind.Stderr, `rule "blind": every candidate is unknown, as ConfigMap `+ns+"/app-1 is")

	labelledMap(t, env, ns, "app-2", "stale", "false")
	assert.Zero(t, kubetest.Run(t, program(), env.Config, "run", "-f", file, "-n", ns).Code)
}

func TestAStuckReleaseHoldsUpNoOtherRule(t *testing.T) {
	h := newHelmTeam(t)
	objects := h.install(kubetest.Record{Name: "trial", Manifest: settingsNamed("held")})
	h.Patch(t, objects[0], `{"metadata":{"finalizers":["example.com/slow"]}}`)
	serve(t, h.Config, "-n", h.ns, "-f", kubetest.File(t, rulesOf("{name: trials, resources: [releases.helm.sh], names: [trial]}", "{name: stale, resources: [configmaps], selector: stale}")))
	kubetest.Eventually(t, "the release's object is terminating", func() bool { return h.Live(t, objects[0]).DeletionTimestamp != nil })

	h.AwaitGone(t, labelledMap(t, h.Env, h.ns, "stale", "stale", ""))
	h.AssertKept(t, objects[1])

	h.Patch(t, objects[0], `{"metadata":{"finalizers":null}}`)
	h.AwaitGone(t, objects...)
}
