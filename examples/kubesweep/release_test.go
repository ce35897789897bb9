package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// helmTeam is a namespace with releases whose records the test writes itself.
type helmTeam struct {
	*kubetest.Env
	t  *testing.T
	ns string
}

func newHelmTeam(t *testing.T) helmTeam {
	t.Parallel()
	env := shared.Env(t)
	return helmTeam{env, t, env.Namespace(t)}
}

// install creates the manifest's objects as Helm marks them, and the record, which it returns last.
func (h helmTeam) install(record kubetest.Record) (objects []client.Object) {
	for _, object := range kubetest.Parse(h.t, record.Manifest) {
		if object.GetKind() == "" {
			continue
		}
		if namespaced, _ := h.Client.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
			object.SetNamespace(h.ns)
		}
		object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": record.Name, "meta.helm.sh/release-namespace": h.ns})
		objects = append(objects, object)
	}
	objects = append(objects, record.Secret(h.ns))
	h.Create(h.t, objects...)
	return objects
}

func (h helmTeam) run(line ...string) kubetest.Result {
	result := kubesweep(h.t, h.Config, append(line, "-o json")...)
	assert.NotContains(h.t, result.Stdout+result.Stderr, kubetest.SecretValue)
	return result
}

func releaseRule(t *testing.T, keys string) string {
	return kubetest.File(t, "apiVersion: kubesweep.io/v1\nkind: Rules\nrules:\n  - {name: trials, resources: [releases.helm.sh], "+keys+"}\n")
}

func settingsNamed(name string) string {
	return "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}\n"
}

func clusterRoleNamed(name string) string {
	return "\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + name + "}}\n"
}

func statefulSetIn(namespace string) string {
	return `
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: ` + namespace + `}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
`
}

const releaseClaim = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, labels: {app: db}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
`

func recordName(release string, revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, revision)
}

func TestAReleaseGoesInOrderAndItsNewestRecordLast(t *testing.T) {
	h := newHelmTeam(t)
	objects := slices.Concat(
		h.install(kubetest.Record{Name: "web", Status: "superseded"}),
		h.install(kubetest.Record{Name: "web", Revision: 9, Manifest: settingsNamed("dropped") + clusterRoleNamed(h.ns)}),
		h.install(kubetest.Record{Name: "web", Revision: 10, Status: "failed", Manifest: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: added}}"}),
	)
	bystanders := h.install(kubetest.Record{Name: "web-2", Manifest: settingsNamed("other")})
	child := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(h.ns, "child")}
	h.Own(t, objects[1], child)
	h.Create(t, child)
	line := "uninstall --release web -n " + h.ns

	plan := h.run(line, "--dry-run --tree")
	require.Zero(t, plan.Code, plan.Stderr)
	var order []string
	for _, entry := range plan.Entries(t) {
		assert.Equal(t, cleanup.Planned, entry.Outcome)
		assert.Equal(t, entry.Name == "dropped", len(entry.Dependants) == 1, entry.Name)
		order = append(order, entry.Name)
	}
	assert.Equal(t, []string{"added", "dropped", h.ns, recordName("web", 1), recordName("web", 9), recordName("web", 10)}, order)
	assert.Contains(t, h.run(line, "--max-deletions 5").Stderr, "6 objects would be deleted")
	assert.Contains(t, h.run("uninstall --release web -n default").Stderr, "there is no Helm release web in namespace default")
	h.AssertKept(t, objects...)

	proxy := kubetest.NewProxy(t, h.UserWith(t, kubetest.PrintedRBAC(t, program(), strings.Fields(line)...)), nil)
	result := kubesweep(t, proxy.Config, line, "--max-deletions 6 -o json")
	require.Zero(t, result.Code, result.Stderr)
	assert.Len(t, result.Entries(t), len(order))
	writes := proxy.Writes()
	assert.Equal(t, recordName("web", 10), writes[len(writes)-1].Name)
	h.AssertGone(t, objects...)
	h.AssertKept(t, bystanders...)
}

func TestAReleaseThatIsHeldUpKeepsItsRecord(t *testing.T) {
	h := newHelmTeam(t)
	objects := h.install(kubetest.Record{Name: "web", Manifest: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: held, finalizers: [example.com/hold]}}" + settingsNamed("later")})
	result := h.run("uninstall --release web --timeout 6s -n", h.ns)
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, outcomes{"held": cleanup.Terminating, recordName("web", 1): cleanup.Failed}, kubetest.Outcomes(result.Entries(t)))
	h.AssertKept(t, objects[1:]...)

	h.Patch(t, objects[0], `{"metadata": {"finalizers": null}}`)
	assert.Zero(t, h.run("uninstall --release web -n", h.ns).Code)
	h.AssertGone(t, objects...)
}

func TestAnUpgradeThatBeginsMeanwhileSavesTheRelease(t *testing.T) {
	h := newHelmTeam(t)
	objects := h.install(kubetest.Record{Name: "web", Manifest: settingsNamed("settings")})
	var upgrade sync.Once
	proxy := kubetest.NewProxy(t, h.Config, func(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == "delete" { // the record's rehearsal, which follows its verdict
			upgrade.Do(func() {
				assert.NoError(t, h.Client.Create(t.Context(), kubetest.Record{Name: "web", Revision: 2, Status: "pending-upgrade"}.Secret(h.ns)))
			})
		}
		forward.ServeHTTP(w, r)
	})
	assert.Contains(t, kubesweep(t, proxy.Config, "run -f", releaseRule(t, "names: [web]"), "-n", h.ns).Stderr, "has changed since it was judged")
	h.AssertKept(t, objects...)
}

func TestAReleaseHasTheLimitAndTheGuardOfItsRule(t *testing.T) {
	h := newHelmTeam(t)
	objects := h.install(kubetest.Record{Name: "web", Manifest: settingsNamed("plain") + settingsNamed("owner")})
	precious := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.ns, Name: "precious", Labels: map[string]string{cleanup.KeepMark: "true"}}}
	h.Own(t, objects[1], precious)
	h.Create(t, precious)
	line := "run -n " + h.ns + " -f " + releaseRule(t, "names: [web]")

	assert.Contains(t, h.run(line, "--max-deletions 1").Stderr, "2 objects would be deleted")
	assert.Equal(t, cleanup.Planned, kubetest.Outcomes(h.run(line, "--dry-run --guard-cascade=false").Entries(t))["owner"])
	h.AssertKept(t, objects...)
	assert.Equal(t, outcomes{"plain": cleanup.Deleted, "owner": cleanup.Protected, recordName("web", 1): cleanup.Deleted},
		kubetest.Outcomes(h.run(line, "--max-deletions 2").Entries(t)))
}

func TestAForgedReleaseTakesNothingOfAnotherTeam(t *testing.T) {
	h := newHelmTeam(t)
	victim := helmTeam{h.Env, t, h.Namespace(t)}
	crd := testcluster.CRD("forged.example.com/v1", "Ledger")
	h.Install(t, crd)
	service := func(name string) string {
		return "\n---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: " + victim.ns + "}, spec: {ports: [{port: 443}]}}"
	}
	manifest := clusterRoleNamed(victim.ns) + service("present") + statefulSetIn(victim.ns) + settingsNamed("settings, namespace: "+victim.ns)
	theirs := append(victim.install(kubetest.Record{Name: "web", Manifest: manifest}), crd, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: victim.ns}})
	require.NoError(t, h.Client.Get(t.Context(), client.ObjectKey{Name: victim.ns}, theirs[len(theirs)-1]))
	for _, object := range h.Apply(t, victim.ns, releaseClaim+"---\n{apiVersion: forged.example.com/v1, kind: Ledger, metadata: {name: books, finalizers: [example.com/hold]}}") {
		theirs = append(theirs, object)
	}
	// What an uninstall takes without its being in the manifest: the claims of a set that is gone, and webhooks for a Service.
	idle := h.Namespace(t)
	theirs = append(theirs, h.Apply(t, idle, releaseClaim)["data-db-0"])
	for _, backend := range []string{"present", "absent"} {
		webhook := kubetest.Parse(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s-%[2]s}
webhooks:
  - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: %[1]s, name: %[2]s}}}`, victim.ns, backend))[0]
		h.Create(t, webhook)
		theirs = append(theirs, webhook)
	}
	manifest += service("absent") + statefulSetIn(idle) + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + victim.ns + "}}" +
		"\n---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ledgers.forged.example.com}, spec: {names: {kind: Ledger}}}" +
		"\n---\n{apiVersion: forged.example.com/v1, kind: Ledger, metadata: {name: books, namespace: " + victim.ns + "}}"

	for _, line := range []string{
		"uninstall --release web --include-claims --include-foreign -n " + h.ns,
		"run -A -f " + releaseRule(t, "namespaces: ["+h.ns+"], names: [web], includeClaims: true"),
	} {
		forged := kubetest.Record{Name: "web", Manifest: manifest}.Secret(h.ns)
		h.Create(t, forged)
		result := h.run(line)
		assert.Zero(t, result.Code, result.Stderr)
		assert.Equal(t, cleanup.Protected, kubetest.Outcomes(result.Entries(t))["settings"])
		h.AssertGone(t, forged)
		h.AssertKept(t, theirs...)
	}
}

func TestReleasesThatMustStaySayWhy(t *testing.T) {
	// Before the parallel tests begin: a run in which this kind appears cannot tell, and says unknown.
	plain := helmTeam{shared.Env(t), t, shared.Env(t).Namespace(t)}
	plain.install(kubetest.Record{Name: "plain", Manifest: settingsNamed("plain")})
	assert.Equal(t, cleanup.Planned, kubetest.Outcomes(plain.run("uninstall --release plain --dry-run -n", plain.ns).Entries(t))[recordName("plain", 1)])
	plain.Install(t, testcluster.CRD("helm.cattle.io/v1", "HelmChart"))

	h := newHelmTeam(t)
	h.Apply(t, h.Namespace(t), "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: k3s}, spec: {targetNamespace: "+h.ns+"}}")
	keep := map[string]string{cleanup.KeepMark: "true"}
	objects := h.install(kubetest.Record{Name: "history", Revision: 2, Manifest: settingsNamed("history")})
	want := map[string]string{recordName("history", 2): "protected.*cannot go without Secret .*v1.*keep mark"}
	h.install(kubetest.Record{Name: "history", Status: "superseded", Labels: keep})
	for reason, record := range map[string]kubetest.Record{
		"kept.*delete hook.*on-post-delete":          {Name: "hooked", Hooks: []string{"pre-install", "post-delete"}, Manifest: settingsNamed("hooked")},
		"kept.*pending-upgrade":                      {Name: "pending", Status: "pending-upgrade"},
		"kept.*Flux would install it again":          {Name: "flux", Manifest: settingsNamed("flux, labels: {helm.toolkit.fluxcd.io/name: flux}")},
		"kept.*Fleet.* would install it again":       {Name: "fleet", Manifest: settingsNamed("fleet, labels: {objectset.rio.cattle.io/hash: a1}")},
		"kept.*HelmChart .*k3s would install":        {Name: "k3s"},
		"protected.*keep mark":                       {Name: "marked", Labels: keep, Manifest: settingsNamed("marked")},
		"protected.*ClusterRole.*outside the scope":  {Name: "wide", Manifest: settingsNamed("wide") + clusterRoleNamed(h.ns)},
		"protected.*newest record of.* is missing":   {Name: "half", Status: "superseded"},
		"protected.*was restored, and is held until": {Name: "upgraded", Labels: map[string]string{"kubesweep.io/held": "true"}},
	} {
		objects, want[recordName(record.Name, 1)] = append(objects, h.install(record)...), reason
	}
	for _, mode := range []string{"--dry-run", ""} {
		entries := h.run("run -f", releaseRule(t, `names: ["*"]`), "-n", h.ns, mode).Entries(t)
		assert.Len(t, entries, len(want))
		for _, entry := range entries {
			require.Contains(t, want, entry.Name)
			assert.Regexp(t, "^"+want[entry.Name], fmt.Sprint(entry))
		}
	}
	excluded := h.Namespace(t)
	objects = append(objects, h.install(kubetest.Record{Name: "spread", Manifest: settingsNamed("far, namespace: " + excluded)})...)
	assert.Contains(t, h.run("run -A -f", releaseRule(t, "names: [spread], exceptNamespaces: ["+excluded+"]")).Stdout, "outside the scope")
	assert.Equal(t, 1, h.run("uninstall --release hooked -n", h.ns).Code)
	h.AssertKept(t, objects...)

	assert.Zero(t, h.run("uninstall --release hooked --no-hooks -n", h.ns).Code)
	result := h.RunWithPrintedRBAC(t, program(), "run", "-f", releaseRule(t, "names: [k3s]"), "-n", h.ns)
	assert.Contains(t, result.Stdout, "would install it again")
	result = h.run("run -f", releaseRule(t, "names: [flux], includeGitOps: true"), "-n", h.ns)
	assert.Equal(t, cleanup.Deleted, kubetest.Outcomes(result.Entries(t))["flux"])
}

func TestHugeAndDamagedReleasesAreUnknown(t *testing.T) {
	h := newHelmTeam(t)
	want := map[string]string{}
	add := func(record kubetest.Record, reason string, damage func([]byte) []byte) {
		secret := record.Secret(h.ns)
		secret.Data["release"], want[secret.Name] = damage(secret.Data["release"]), reason
		h.Create(t, secret)
	}
	plain := func(text string) func([]byte) []byte {
		return func([]byte) []byte { return base64.StdEncoding.AppendEncode(nil, []byte(text)) }
	}
	add(kubetest.Record{Name: "huge", Manifest: strings.Repeat(" ", 64<<20)}, "larger than 64 MiB", slices.Clone)
	add(kubetest.Record{Name: "hooks", Hooks: make([]string, 2000)}, "more than 1000 hooks", slices.Clone)
	add(kubetest.Record{Name: "manifest", Manifest: "a: [" + kubetest.SecretValue}, "malformed", slices.Clone)
	add(kubetest.Record{Name: "cut"}, "damaged", func(data []byte) []byte { return data[:len(data)/8*4] })
	add(kubetest.Record{Name: "raw"}, "damaged", func([]byte) []byte { return []byte("?" + kubetest.SecretValue) })
	add(kubetest.Record{Name: "text"}, "damaged", plain(kubetest.SecretValue))
	add(kubetest.Record{Name: "empty"}, "damaged", plain("{}"))
	sound := h.install(kubetest.Record{Name: "sound"})

	assert.Len(t, h.run("run -f", releaseRule(t, "names: [sound]"), "-n", h.ns).Entries(t), 1, "they do not disturb a rule about others")
	h.AssertGone(t, sound...)
	result := h.run("run -f", releaseRule(t, `names: ["*"]`), "-n", h.ns)
	assert.Equal(t, 1, result.Code, "every candidate is unknown")
	assert.Len(t, result.Entries(t), len(want))
	for _, entry := range result.Entries(t) {
		assert.Equal(t, cleanup.Undecided, entry.Outcome)
		assert.Contains(t, entry.Reason, want[entry.Name])
	}
	assert.Equal(t, 1, h.run("uninstall --release cut -n", h.ns).Code)
}

func TestRulesJudgeReleases(t *testing.T) {
	h := newHelmTeam(t)
	h.install(kubetest.Record{Name: "a-new", Labels: map[string]string{"kubesweep.io/ttl": "2h", "team": "x"}, Age: time.Hour})
	h.install(kubetest.Record{Name: "b-old", Labels: map[string]string{"kubesweep.io/ttl": "2h", "team": "x"}, Age: 3 * time.Hour})
	h.install(kubetest.Record{Name: "c-failed", Status: "failed", Age: 5 * time.Hour})
	for keys, want := range map[string][]string{
		"names: [a-*]":           {"a-new"},
		"selector: team=x":       {"a-new", "b-old"},
		"ttl: [kubesweep]":       {"b-old"},
		"olderThan: 2h":          {"b-old", "c-failed"},
		"keepNewest: {count: 2}": {"c-failed"},
		"selector: team, keepNewest: {count: 1, groupBy: [object.chart.name]}":                         {"b-old"},
		`when: 'object.status == "failed" && object.chart.version == "1.2.3" && object.revision == 1'`: {"c-failed"},
	} {
		planned := outcomes{}
		for _, name := range want {
			planned[recordName(name, 1)] = cleanup.Planned
		}
		assert.Equal(t, planned, kubetest.Outcomes(h.run("run --dry-run -f", releaseRule(t, keys), "-n", h.ns).Entries(t)), keys)
	}
	assert.Contains(t, kubesweep(t, h.Config, "explain releases.helm.sh/a-new -f", releaseRule(t, "ttl: [kubesweep]"), "-n", h.ns).Stdout, "runs out in")
	for keys, mistake := range map[string]string{
		"when: has(object.config.password)": `has no field "config"`,
		"when: has(object.chart.values)":    `has no field "values"`,
		"names: [a], action: {scale: 0}":    "action does not apply",
	} {
		assert.Contains(t, kubesweep(t, nil, "validate -f", releaseRule(t, keys)).Stderr, mistake)
	}
}

func TestAReleaseIsWarnedAndThenGoesWithATenantsRights(t *testing.T) {
	h := newHelmTeam(t)
	objects := h.install(kubetest.Record{Name: "web", Manifest: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: part}}" + settingsNamed("settings")})
	line := "run -o json -n " + h.ns + " -f " + releaseRule(t, "names: [web], warn: 1s")
	role := kubetest.PrintedRBAC(t, program(), strings.Fields(line)...)
	assert.False(t, slices.ContainsFunc(role.Cluster, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Verbs, "delete") || rule.Resources[0] == "*"
	}))
	user := h.UserWith(t, role)

	assert.Equal(t, outcomes{recordName("web", 1): cleanup.Warned}, kubetest.Outcomes(kubesweep(t, user, line).Entries(t)))
	h.AssertKept(t, objects...)
	kubetest.Eventually(t, "the warning runs out", func() bool {
		result := kubesweep(t, user, line)
		require.Zero(t, result.Code, result.Stderr)
		return len(result.Entries(t)) > 1
	})
	h.AssertGone(t, objects...)
}

func TestNamingItsRecordRestoresAWholeReleaseAndNoOther(t *testing.T) {
	h := newHelmTeam(t)
	wanted := h.install(kubetest.Record{Name: "wanted", Status: "superseded"})
	wanted = append(wanted, h.install(kubetest.Record{Name: "wanted", Revision: 2, Manifest: settingsNamed("settings") + clusterRoleNamed(h.ns)})...)
	h.install(kubetest.Record{Name: "other", Manifest: settingsNamed("others")})
	folder := t.TempDir()
	require.Zero(t, h.run("run -A -f", releaseRule(t, "namespaces: ["+h.ns+"], names: [wanted, other]"), "--backup-plain-secrets --backup", folder).Code)
	h.AssertGone(t, wanted...)

	result := h.run("restore", folder, "secret/"+recordName("wanted", 2), "-n", h.ns)

	assert.Zero(t, result.Code, result.Stderr)
	assert.ElementsMatch(t, []string{recordName("wanted", 1), recordName("wanted", 2), "settings", h.ns}, slices.Collect(maps.Keys(kubetest.Outcomes(result.Entries(t)))))
}

func TestARestoredReleaseIsHeldFromItsRule(t *testing.T) {
	h := newHelmTeam(t)
	// The Namespace takes the record along, before its own turn.
	h.Patch(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: h.ns}}, `{"metadata": {"annotations": {"meta.helm.sh/release-name": "self", "meta.helm.sh/release-namespace": "`+h.ns+`"}}}`)
	h.install(kubetest.Record{Name: "self", Status: "superseded"})
	objects := h.install(kubetest.Record{Name: "self", Revision: 2, Manifest: settingsNamed("settings")})
	require.NoError(t, h.Client.Update(t.Context(), kubetest.Record{
		Name: "self", Revision: 2, Manifest: settingsNamed("settings") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + h.ns + "}}",
	}.Secret(h.ns)))
	folder := t.TempDir()
	line := "run -A -f " + releaseRule(t, "namespaces: ["+h.ns+"], names: [self]") + " --backup " + folder

	assert.Equal(t, outcomes{recordName("self", 2): cleanup.Protected}, kubetest.Outcomes(h.run(line).Entries(t)), "the record cannot be saved")
	assert.Len(t, h.run(line, "--backup-plain-secrets --dry-run=server").Entries(t), 4)
	h.AssertKept(t, objects...)
	result := h.RunWithPrintedRBAC(t, program(), strings.Fields(line+" --backup-plain-secrets")...)
	require.Zero(t, result.Code, result.Stdout, result.Stderr)
	h.AssertGone(t, objects...)

	result = kubesweep(t, h.Config, "restore", folder)
	require.Zero(t, result.Code, result.Stdout, result.Stderr)
	entries := h.run(line, "--backup-plain-secrets").Entries(t)
	require.Len(t, entries, 1)
	assert.Regexp(t, "^protected.*restored after trials took it", fmt.Sprint(entries[0]))
	assert.Contains(t, kubetest.Outcomes(h.run("uninstall --release self --dry-run -n", h.ns).Entries(t)), "settings")
}

func TestAReleaseNeedsItsNamespaceAndNoManifest(t *testing.T) {
	for _, line := range []string{"", "--release web", "--release a,b -n x", "--release web -n x -f " + kubetest.File(t, settingsNamed("a")), "--no-hooks -f " + kubetest.File(t, settingsNamed("a"))} {
		assert.Equal(t, 2, kubesweep(t, nil, "uninstall --print-rbac", line).Code, line)
	}
	job := kubesweep(t, nil, "uninstall --release web -n x --print-manifest job --image example.com/kubesweep:v1")
	assert.Contains(t, job.Stdout, "--release=web", job.Stderr)
	assert.NotContains(t, job.Stdout, "--filename")
}
