package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

const staleRule = "{name: stale, resources: [configmaps], selector: stale}"

// fetch returns the body, or nothing unless the answer is 200.
func fetch(t *testing.T, address string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// startOnLoopback runs one of Prometheus' servers until the test ends, and returns its host and port.
func startOnLoopback(t *testing.T, name string, args ...string) string {
	program := kubetest.FetchPrometheus(t, name)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	command := exec.CommandContext(t.Context(), program, append(args, "--web.listen-address="+address, "--log.level=error")...)
	command.Stderr = os.Stderr
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context has killed it
	kubetest.Eventually(t, name+" is ready", func() bool { return fetch(t, "http://"+address+"/-/ready") != "" })
	return address
}

func startPushgateway(t *testing.T) string {
	return startOnLoopback(t, "prometheus-pushgateway", "--persistence.file=")
}

func TestTheAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"check rules chart/files/alerts.yaml", "test rules testdata/alerts_test.yaml"} {
		output, err := exec.CommandContext(t.Context(), kubetest.FetchPrometheus(t, "promtool"), strings.Fields(line)...).CombinedOutput()
		assert.NoError(t, err, string(output))
	}
}

func TestTheDashboardAndTheAlertsFindRealSeries(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, gateway, rules := env.Namespace(t), startPushgateway(t), kubetest.File(t, rulesOf(staleRule))
	labelledMap(t, env, ns, "one", "stale", "")
	pushed := kubesweep(t, env.Config, "run -f", rules, "-n", ns, "--push-metrics nightly --pushgateway-url-file", kubetest.File(t, "http://"+gateway))
	require.Zero(t, pushed.Code, pushed.Stderr)
	s := serve(t, env.Config, "-f", rules, "-n", ns)
	env.AwaitGone(t, labelledMap(t, env, ns, "two", "stale", ""))
	config := kubetest.File(t, fmt.Sprintf(`{global: {scrape_interval: 1s}, scrape_configs: [
  {job_name: sweep, static_configs: [{targets: [%q]}]}, {job_name: gateway, honor_labels: true, static_configs: [{targets: [%q]}]}]}`,
		s.awaitLog(`"address":"([^"]+)"`)[1], gateway))
	prometheus := startOnLoopback(t, "prometheus", "--config.file="+config, "--storage.tsdb.path="+t.TempDir())

	queries := []string{`kubesweep_objects_total{job="sweep", task="stale", outcome="deleted"} == 1`}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("chart/files/dashboard.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$job", "sweep|nightly"))
		}
	}
	text, err = os.ReadFile("chart/files/alerts.yaml")
	require.NoError(t, err)
	selectors := regexp.MustCompile(`\w+\{job[^}]*\}`).FindAllString(string(text), -1)
	require.NotEmpty(t, selectors)
	for _, query := range append(queries, selectors...) {
		kubetest.Eventually(t, "there is a result for "+query, func() bool {
			return strings.Contains(fetch(t, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query)), `"value":`)
		})
	}
}

func TestAPushKeepsTheLastSuccessOfEachContext(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns, gateway := env.Namespace(t), startPushgateway(t)
	args := []string{
		"run", "-f", kubetest.File(t, rulesOf(staleRule)), "-n", ns, "--push-metrics", "nightly", "--push-period", "1h",
		"--pushgateway-url-file", kubetest.File(t, "http://ann:hunter2@"+gateway+"/\r\n"), "--context", "test", "--context", "west",
	}
	runWith := func(west *rest.Config, more ...string) int {
		file := kubetest.Kubeconfig(t, env.Config)
		both, other := clientcmd.GetConfigFromFileOrDie(file), clientcmd.GetConfigFromFileOrDie(kubetest.Kubeconfig(t, west))
		both.Clusters["west"], both.AuthInfos["west"], both.Contexts["west"] = other.Clusters["test"], other.AuthInfos["test"], other.Contexts["test"]
		both.Contexts["west"].Cluster, both.Contexts["west"].AuthInfo = "west", "west"
		require.NoError(t, clientcmd.WriteToFile(*both, file))
		return program().Run(t.Context(), append(append(args, more...), "--kubeconfig", file), cli.Streams{Out: io.Discard, Err: io.Discard})
	}
	value := func(name, cluster, labels string) string {
		found := regexp.MustCompile(`(?m)^kubesweep_` + name + `\{cluster="` + cluster + `",instance="",job="nightly"` + labels + `\} (.*)$`).FindStringSubmatch(fetch(t, "http://"+gateway+"/metrics"))
		if found == nil {
			return "absent"
		}
		return found[1]
	}
	lastSuccess := func(cluster string) string { return value("last_success_timestamp_seconds", cluster, `,task="stale"`) }
	down := httptest.NewServer(nil)
	down.Close()

	assert.Zero(t, runWith(env.Config, "--dry-run"))
	assert.Equal(t, "absent", value("last_run_successful", "test", ""))
	labelledMap(t, env, ns, "one", "stale", "")
	assert.Equal(t, 1, runWith(&rest.Config{Host: down.URL}))
	assert.Equal(t, "1", value("objects_total", "test", `,outcome="deleted",task="stale"`))
	assert.Equal(t, "absent", value("objects_total", "west", `,outcome="deleted",task="stale"`))
	assert.Equal(t, "0 absent 3600", value("last_run_successful", "west", "")+" "+lastSuccess("west")+" "+value("period_seconds", "west", ""))

	assert.Zero(t, runWith(env.Config))
	here, there := lastSuccess("test"), lastSuccess("west")
	assert.Regexp(t, `^\d\.\d+e\+09$`, there)
	nobody, err := env.User("nobody")
	require.NoError(t, err)
	assert.Equal(t, 1, runWith(nobody))
	assert.Equal(t, there, lastSuccess("west"))
	assert.NotEqual(t, here, lastSuccess("test"))
	assert.Equal(t, "1", value("runs_total", "west", `,result="failure",task="stale"`))
	assert.Equal(t, "1 0", value("last_run_successful", "test", "")+" "+value("last_run_successful", "west", ""))

	labelledMap(t, env, ns, "two", "stale", "")
	labelledMap(t, env, ns, "three", "stale", "")
	assert.Equal(t, 2, runWith(env.Config, "--max-deletions=1"))
	assert.Equal(t, "0", value("last_run_successful", "test", ""), "a refusal is a failure")
}

func TestAPushThatFailsFailsTheRunAndHidesTheAddress(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	line := "run -f " + kubetest.File(t, rulesOf(staleRule)) + " -n " + env.Namespace(t) + " -o json --push-metrics nightly --pushgateway-url-file"
	for status, want := range map[int]string{0: "cannot be reached", 500: "answered 500", 301: "answered 301", 204: "did not take"} {
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			assert.Equal(t, "hunter2", password)
			http.Redirect(w, r, "/hunter2", status)
		}))
		if t.Cleanup(gateway.Close); status == 0 {
			gateway.Close()
		}
		result := kubesweep(t, env.Config, line, kubetest.File(t, strings.Replace(gateway.URL, "//", "//ann:hunter2@", 1)+"/hunter2"))
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, "the metrics were not pushed: the Pushgateway "+want)
		assert.NotRegexp(t, `hunter2|127\.0`, result.Stdout+result.Stderr)
	}
}
