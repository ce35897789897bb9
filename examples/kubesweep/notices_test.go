package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const warnRule = "{name: stale, resources: [configmaps], selector: stale, warn: 1d}"

type message struct {
	Type, Text, Owner, Cluster string
	ErrorMessages              []string
	at                         time.Time
}

// chat is a webhook's receiver.
type chat struct {
	flag     string
	mu       sync.Mutex
	messages []message
}

// newChat answers each message by its number, from 1, if there is a function.
func newChat(t *testing.T, answer func(number int, w http.ResponseWriter)) *chat {
	c := &chat{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := message{at: time.Now()}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&got))
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.messages = append(c.messages, got); answer != nil {
			answer(len(c.messages), w)
		}
	}))
	t.Cleanup(server.Close)
	c.flag = "--webhook-url-file " + kubetest.File(t, server.URL+"/"+t.Name()+"\n")
	return c
}

func (c *chat) received() []message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.messages)
}

func staleOf(t *testing.T, env *kubetest.Env, ns, name, team string) client.Object {
	configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(ns, name)}
	configMap.Labels = map[string]string{"stale": "", "team": team}
	env.Create(t, configMap)
	return configMap
}

func TestWarnTellsEachOwnerOnceAndThenDeletes(t *testing.T) {
	t.Parallel()
	env, chat := shared.Env(t), newChat(t, nil)
	ns := env.Namespace(t)
	objects := env.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: own, labels: {kubesweep.io/expires: "2020-01-01", team: ann}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: inherited, labels: {kubesweep.io/expires: "2020-01-01"}}}`)
	env.Patch(t, &corev1.Namespace{ObjectMeta: kubetest.Meta("", ns)}, `{"metadata":{"annotations":{"team":"bob"}}}`)
	line := "janitor --warn 1s --gentle --notify warnings --owner-key team -o json -n " + ns + " " + chat.flag

	first := env.RunWithPrintedRBAC(t, program(), strings.Fields(line)...)

	assert.Zero(t, first.Code, first.Stderr)
	assert.Equal(t, outcomes{"own": cleanup.Warned, "inherited": cleanup.Warned}, kubetest.Outcomes(first.Entries(t)))
	env.AssertKept(t, objects["own"], objects["inherited"])
	kubetest.Eventually(t, "the period has passed", func() bool { return len(kubesweep(t, env.Config, line).Entries(t)) == 0 })
	env.AssertGone(t, objects["own"], objects["inherited"])
	require.Len(t, chat.received(), 2)
	for _, got := range chat.received() {
		assert.Equal(t, "warning test", got.Type+" "+got.Cluster)
		assert.Contains(t, got.Text, "1 object of "+got.Owner+" in cluster test\nConfigMap "+ns+"/"+map[string]string{"ann": "own", "bob": "inherited"}[got.Owner]+": due at ")
	}
}

func TestWarnAheadWarnsBeforeTheExpiry(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	soon, later := labelledMap(t, env, ns, "soon", "kubesweep.io/ttl", "1h"), labelledMap(t, env, ns, "later", "kubesweep.io/ttl", "3d")
	line := "janitor --warn 1d -o json -n " + ns
	assert.Empty(t, kubesweep(t, env.Config, line).Entries(t))
	assert.Equal(t, outcomes{"soon": cleanup.Warned}, kubetest.Outcomes(kubesweep(t, env.Config, line, "--warn-ahead").Entries(t)))
	env.AssertKept(t, soon, later)
}

func TestTwoTeamsLeaveEachOthersWarningsAlone(t *testing.T) {
	t.Parallel()
	env, chat := shared.Env(t), newChat(t, nil)
	ns := env.Namespace(t)
	objects := map[string]client.Object{"a": staleOf(t, env, ns, "of-a", "a"), "b": staleOf(t, env, ns, "of-b", "b")}
	line := "run --notify warnings -o json -f " + kubetest.File(t, rulesOf(warnRule)) + " -n " + ns + " " + chat.flag
	for _, team := range []string{"a", "b", "a", "b"} {
		assert.Equal(t, outcomes{"of-" + team: cleanup.Warned}, kubetest.Outcomes(kubesweep(t, env.Config, line, "-l team="+team).Entries(t)))
	}
	assert.Len(t, chat.received(), 2)
	for team, object := range objects {
		assert.Contains(t, env.Live(t, object).Annotations["warning.kubesweep.io/stale"], `"selector":"team=`+team+`"`)
	}
}

func TestALongWarningIsSplitAndOnlyItsFailedPartIsRepeated(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	chat := newChat(t, func(number int, w http.ResponseWriter) {
		if number == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	ns := env.Namespace(t)
	for i := range 100 {
		staleOf(t, env, ns, fmt.Sprintf("n%03d-%s", i, strings.Repeat("x", 200)), "a")
	}
	line := "run --notify warnings --webhook-format slack -o json -f " + kubetest.File(t, rulesOf(warnRule)) + " -n " + ns + " " + chat.flag

	first := kubesweep(t, env.Config, line)

	assert.Equal(t, 1, first.Code)
	parts := chat.received()
	require.Len(t, parts, 2)
	for _, entry := range first.Entries(t) {
		assert.Equal(t, strings.Contains(parts[0].Text, entry.Name), entry.Outcome == cleanup.Failed)
		assert.Equal(t, strings.Contains(parts[1].Text, entry.Name), entry.Outcome == cleanup.Warned)
	}
	for _, part := range parts {
		assert.Less(t, len(part.Text), 40_000)
		assert.Equal(t, strings.Count(part.Text, "\n")-1, strings.Count(part.Text, " -n "+ns+"; same reason"))
	}
	assert.Zero(t, kubesweep(t, env.Config, line).Code)
	names := regexp.MustCompile(`/n\d+-x+:`)
	require.Len(t, chat.received(), 3)
	assert.Equal(t, names.FindAllString(parts[0].Text, -1), names.FindAllString(chat.received()[2].Text, -1))
}

func TestAMessageFitsAfterEscaping(t *testing.T) {
	t.Parallel()
	var length, named int
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var got message
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&got))
		length, named = max(length, len(got.Text)), named+strings.Count(got.Text, "\nSecret ")
	}))
	long := strings.Repeat("&", 50_000)
	var warnings []cleanup.Entry
	for i := range 3 {
		warnings = append(warnings, cleanup.Entry{Ref: cleanup.Ref{Kind: "Secret", Name: "a"}, Reason: fmt.Sprint(i, long)})
	}
	require.NoError(t, cleanup.Webhook{URL: server.URL + "/escaping", Slack: true, Cluster: long}.Notify(t.Context(), long, warnings))
	server.Close()
	assert.Less(t, length, 40_000)
	assert.Equal(t, 3, named)
}

func TestAWebhookThatIsBusyIsWaitedFor(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	chat := newChat(t, func(number int, w http.ResponseWriter) {
		if wait, busy := map[int]string{1: "2", 3: "3600"}[number]; busy {
			w.Header().Set("Retry-After", wait)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	ns := env.Namespace(t)
	for _, team := range []string{"a", "b", "c"} {
		staleOf(t, env, ns, team, team)
	}

	result := kubesweep(t, env.Config, "run --notify warnings --owner-key team -o json -f", kubetest.File(t, rulesOf(warnRule)), "-n", ns, chat.flag)

	got := chat.received()
	require.Len(t, got, 3, "nothing is posted within the hour")
	assert.Equal(t, got[0].Text, got[1].Text)
	assert.GreaterOrEqual(t, got[1].at.Sub(got[0].at), 2*time.Second)
	for _, entry := range result.Entries(t) {
		assert.Equal(t, entry.Name == got[0].Owner, entry.Outcome == cleanup.Warned)
	}
	assert.Contains(t, result.Stderr, "the webhook takes no more messages for ")
}

func TestARefusedEvictionFailsUnderStrictAndTheSummarySaysWhy(t *testing.T) {
	t.Parallel()
	env, chat := shared.Env(t), newChat(t, nil)
	ns := env.Namespace(t)
	pod := testcluster.Pod(ns, "db", corev1.PodRunning, time.Hour)
	pod.Labels = map[string]string{"app": "db"}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	env.Create(t, pod)
	env.Apply(t, ns, "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}")
	line := "run -n " + ns + " -f " + kubetest.File(t, rulesOf("{name: db, resources: [pods], names: [db], action: {evict: {}}}"))

	assert.Zero(t, kubesweep(t, env.Config, line).Code)
	strict := kubesweep(t, env.Config, line, "--strict --notify summary --cluster-name prod", chat.flag)

	const why = "--strict: 1 put off, as by a disruption budget"
	assert.Equal(t, 1, strict.Code)
	assert.Contains(t, strict.Stderr, why)
	env.AssertKept(t, pod)
	require.Len(t, chat.received(), 1)
	assert.Equal(t, "kubesweep in cluster prod: 1 planned, 1 error\n"+why, chat.received()[0].Text)
	assert.Equal(t, []string{why}, chat.received()[0].ErrorMessages)
}

func TestAnAddressInTheWrongPlaceIsNotEchoed(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	address, rules := receiver.URL+"/services/T1/Hunter2", kubetest.File(t, rulesOf(staleRule))
	lines := []string{address, "run " + address, "run -A -- " + address, "run " + strings.TrimPrefix(address, "http://"), "validate " + address, "run --" + address, "completion " + address}
	for _, command := range []string{"run -f " + rules + " -n a", "serve -f " + rules + " -n a", "janitor -n a", "orphan-scan -n a", "job-reaper -n a", "restore", "stuck -n a"} {
		help := kubesweep(t, nil, command, "--help").Stdout
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(help, -1) {
			lines = append(lines, command+" "+flag[1]+" "+address, command+" "+flag[1]+"="+address)
		}
	}
	require.Greater(t, len(lines), 300)
	for _, line := range lines {
		result := kubesweep(t, nil, line)
		assert.NotContains(t, strings.ToLower(result.Stdout+result.Stderr), "hunter2", line)
	}
}
