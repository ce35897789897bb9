package backup_test

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clocktest "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/standin"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{
		"garbagecollector", "namespace", "job", "ttl-after-finished", "serviceaccount", "persistentvolume-binder", "pvc-protection", "pv-protection",
		"statefulset", "deployment", "replicaset", "resourcequota", "clusterrole-aggregation",
	},
	CRDs: []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget"), standin.CRD()},
}}

func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

// world is one test's namespace and backup folder.
type world struct {
	*kubetest.Env
	t      *testing.T
	ns     string
	dir    backup.Dir
	backup *backup.Backup
}

func newWorld(t *testing.T) world {
	t.Parallel()
	env, dir := shared.Env(t), backup.Dir(filepath.Join(t.TempDir(), "backups"))
	return world{env, t, env.Namespace(t), dir, &backup.Backup{Store: dir}}
}

func (w world) configMap(name string, owners ...client.Object) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, name), Data: map[string]string{"of": name + " <&> é"}}
	for _, owner := range owners {
		w.Own(w.t, owner, configMap)
	}
	w.Create(w.t, configMap)
	return configMap
}

func (w world) deleting(resource cleanup.Resource, names ...string) cleanup.Pipeline {
	return cleanup.Pipeline{
		Scope: cleanup.In(w.ns), Selector: cleanup.Query{Resource: resource}, Predicate: cleanup.Name(names...), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}
}

// try runs a pipeline with the backup, as a user who has only the generated Role.
func (w world) try(pipeline cleanup.Pipeline) (*cleanup.Report, error) {
	task := pipeline.Wrap(w.backup.Wrap)
	permissions, err := task.Permissions()
	require.NoError(w.t, err)
	report, err := task.Run(w.t.Context(), kubetest.Connect(w.t, w.UserWith(w.t, permissions)))
	_, closeErr := w.backup.Close()
	require.NoError(w.t, closeErr)
	return report, err
}

func (w world) sweep(pipeline cleanup.Pipeline) *cleanup.Report {
	w.t.Helper()
	report, err := w.try(pipeline)
	require.NoError(w.t, err)
	return report
}

// tryRestore is 30 ms away from the server, and the controllers are not.
func (w world) tryRestore(restore backup.Restore) (*cleanup.Report, error) {
	restore.From = w.dir
	return restore.Run(w.t.Context(), standin.Distant(w.Config))
}

func (w world) restore(restore backup.Restore) *cleanup.Report {
	w.t.Helper()
	report, err := w.tryRestore(restore)
	require.NoError(w.t, err)
	return report
}

// reread replaces an object by the one that has its name now.
func reread[T any, P interface {
	*T
	client.Object
}](w world, object P) P {
	w.t.Helper()
	fresh := P(new(T))
	fresh.GetObjectKind().SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	require.NoError(w.t, w.Client.Get(w.t.Context(), client.ObjectKeyFromObject(object), fresh))
	return fresh
}

func (w world) onlyFile() string {
	files, err := filepath.Glob(filepath.Join(string(w.dir), "*"))
	require.NoError(w.t, err)
	require.Len(w.t, files, 1)
	return files[0]
}

// fullDisk takes writes, and fails to keep them.
type fullDisk struct{ backup.Store }

type unsynced struct{ backup.File }

func (d fullDisk) Create(name string) (backup.File, error) {
	file, err := d.Store.Create(name)
	return unsynced{file}, err
}

func (unsynced) Sync() error { return syscall.ENOSPC }

func TestWhatCannotBeSavedIsNotTouched(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	pipeline, effects := w.deleting(cleanup.ConfigMaps, "*"), 0
	for _, deleter := range []cleanup.Deleter{
		pipeline.Deleter, cleanup.Set{Labels: map[string]string{"a": "b"}},
		cleanup.Then(cleanup.SideEffect(func(context.Context, cleanup.Item) error { effects++; return nil }), pipeline.Deleter),
	} {
		w.backup.Store, pipeline.Deleter = fullDisk{w.dir}, deleter
		_, err := w.try(pipeline)
		assert.ErrorIs(t, err, syscall.ENOSPC)
	}
	assert.Equal(t, victim.ResourceVersion, reread(w, victim).ResourceVersion)
	assert.Zero(t, effects)
}

func TestTheVersionThatWasDeletedIsTheOneSaved(t *testing.T) {
	w := newWorld(t)
	victim := w.configMap("victim")
	var once sync.Once
	proxy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.IsWrite() {
			once.Do(func() { w.Patch(t, victim, `{"data":{"of":"the last moment"}}`) })
		}
		forward.ServeHTTP(out, r)
	})
	task := w.deleting(cleanup.ConfigMaps, "*").Wrap(w.backup.Wrap)
	_, err := task.Run(t.Context(), kubetest.Connect(t, proxy.Config))
	require.NoError(t, err)

	w.restore(backup.Restore{})

	assert.Equal(t, "the last moment", reread(w, victim).Data["of"])
	assert.Equal(t, outcomes{"victim": cleanup.Protected}, kubetest.Outcomes(w.sweep(w.deleting(cleanup.ConfigMaps, "*")).Entries), "it is not swept again")
}

func TestSecretsAreEncryptedOrLeftAlone(t *testing.T) {
	w := newWorld(t)
	owner := w.configMap("owner")
	secret := &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "login"), Data: map[string][]byte{"password": []byte("hunter2")}}
	secret.Annotations = map[string]string{"last-applied": "hunter2"}
	w.Own(t, owner, secret)
	w.Create(t, secret)

	assert.Contains(t, fmt.Sprint(w.sweep(w.deleting(cleanup.Secrets, "*")).Entries), "protected Secret "+w.ns+"/login: name matches *; a Secret is not saved unencrypted")
	_, err := w.try(w.deleting(cleanup.ConfigMaps, "*"))
	assert.ErrorContains(t, err, "/login would go with it")
	w.AssertKept(t, owner, secret)

	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	w.backup.Recipients = []age.Recipient{identity.Recipient()}
	w.sweep(w.deleting(cleanup.ConfigMaps, "*"))
	w.AwaitGone(t, secret)
	content, err := os.ReadFile(w.onlyFile())
	require.NoError(t, err)
	assert.NotRegexp(t, `hunter2|aHVudGVyMg|"of"`, string(content))
	info, err := os.Stat(w.onlyFile())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	other, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	for _, identities := range [][]age.Identity{nil, {other}} {
		proxy := kubetest.NewProxy(t, w.Config, nil)
		_, err := backup.Restore{From: w.dir, Identities: identities}.Run(t.Context(), proxy.Config)
		assert.ErrorIs(t, err, cleanup.ErrInvalid)
		assert.ErrorContains(t, err, "the backup is encrypted")
		assert.Empty(t, proxy.Writes())
	}
	w.restore(backup.Restore{Identities: []age.Identity{identity}})
	assert.Equal(t, secret.Data, reread(w, secret).Data)
	assert.Equal(t, reread(w, owner).UID, reread(w, secret).OwnerReferences[0].UID)
}

func TestAMarkedSecretThatCannotLeaveItsParentIsAFailure(t *testing.T) {
	w := newWorld(t)
	parent, secret := w.configMap("parent"), &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "login")}
	secret.Labels = map[string]string{cleanup.KeepMark: "true"}
	w.Own(t, parent, secret)
	w.Create(t, secret)
	pipeline := w.deleting(cleanup.Secrets, "*")
	pipeline.Override = cleanup.Override{Parent: parent, Leave: true}
	byItsUser := w.deleting(cleanup.ConfigMaps, "parent")
	byItsUser.SkipCascadeGuard = true
	teardown := cleanup.Sequence{Steps: []cleanup.Step{{Name: "children", Pipeline: w.backup.Wrap(pipeline)}, {Name: "parent", Pipeline: byItsUser}}}

	report, err := teardown.Run(patiently(t), kubetest.Connect(t, w.Config))

	require.ErrorContains(t, err, "cannot lose its owner reference: a Secret is not saved unencrypted")
	assert.Equal(t, map[string]cleanup.Outcome{"login": cleanup.Failed}, kubetest.Outcomes(report.Entries))
	w.AssertKept(t, parent, secret)
}

func TestADryRunSavesNothingAndSaysWhatWouldBeLost(t *testing.T) {
	w := newWorld(t)
	w.Create(t, claimOf(w.ns))
	w.backup.SkipVolumes = true
	pipeline := w.backup.Wrap(w.deleting(cleanup.PersistentVolumeClaims, "*"))
	pipeline.Deleter = cleanup.ServerDryRun(pipeline.Deleter)
	for _, run := range []func(context.Context, *cleanup.Cluster) (*cleanup.Report, error){pipeline.Plan, pipeline.Run} {
		report, err := run(t.Context(), kubetest.Connect(t, w.Config))
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(report.Entries), "; a restore cannot bring back the data of PersistentVolumeClaim")
	}
	assert.NoDirExists(t, string(w.dir))
}

func TestExpireRemovesOnlyOldBackups(t *testing.T) {
	dir := t.TempDir()
	names := []string{"20200101T000000Z-abc.jsonl", "20200101T000000Z-abc.1.jsonl", "20990101T000000Z-abc.jsonl", "notes.jsonl"}
	for _, name := range names {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	require.NoError(t, backup.Expire(backup.Dir(dir), time.Now()))
	left, err := fs.Glob(backup.Dir(dir), "*")
	require.NoError(t, err)
	assert.Equal(t, names[2:], left)
}

func TestManyObjectsAreReadInPages(t *testing.T) {
	w := newWorld(t)
	const objects = 750
	w.CreateMany(t, objects, func(i int) client.Object {
		return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprint("cm-", i)), Data: map[string]string{"of": fmt.Sprint("data-", i)}}
	})
	proxy := kubetest.NewProxy(t, w.Config, nil)
	pipeline := w.backup.Wrap(w.deleting(cleanup.ConfigMaps, "*"))
	pipeline.Workers, pipeline.Clock = 1, clocktest.NewFakePassiveClock(time.Now()) // dependants are read again as they age
	_, err := pipeline.Run(t.Context(), kubetest.Connect(t, proxy.Config))
	require.NoError(t, err)
	assert.Equal(t, 2+2+16+3, proxy.Counts()["list configmaps"], "candidates, dependants, the first few by name, and pages of 200, 500 and the rest")

	run, err := w.backup.Close()
	require.NoError(t, err)
	saved, err := fs.ReadFile(w.dir, run+".jsonl")
	require.NoError(t, err)
	assert.Equal(t, objects, strings.Count(string(saved), `"of":"data-`))
}

func TestObjectsThatAreNotInPagesAreReadAFewAtATime(t *testing.T) {
	w := newWorld(t)
	const objects, atOnce = 150, 32
	w.CreateMany(t, objects, func(i int) client.Object {
		return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprint("cm-", i))}
	})
	var arrived, reading atomic.Int64
	enoughArrived := make(chan struct{})
	proxy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, reply http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch {
		case request.Verb != "list" || request.Resource != "configmaps" || strings.Contains(request.Accept, "Metadata"):
			forward.ServeHTTP(reply, r)
		case !request.Query.Has("fieldSelector"):
			kubetest.WriteStatus(reply, apierrors.NewBadRequest("a page would be too large"))
		default:
			assert.LessOrEqual(t, reading.Add(1), int64(atOnce))
			if arrived.Add(1) == atOnce {
				close(enoughArrived)
			}
			<-enoughArrived
			answer := httptest.NewRecorder()
			forward.ServeHTTP(answer, r)
			reading.Add(-1) // before the client can know
			_, _ = answer.Body.WriteTo(reply)
		}
	})
	report, err := w.backup.Wrap(w.deleting(cleanup.ConfigMaps, "*")).Run(t.Context(), kubetest.Connect(t, proxy.Config))
	require.NoError(t, err)
	assert.Equal(t, objects, report.Counts[cleanup.Deleted])
}

func TestALargeRunSharesAPassphraseButNotWithItsSecrets(t *testing.T) {
	w := newWorld(t)
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	w.backup.Recipients = []age.Recipient{key.Recipient()}
	const objects, sharing = 110, 10
	w.CreateMany(t, objects, func(i int) client.Object {
		return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprint("cm-", i)), Data: map[string]string{"password": kubetest.SecretValue}}
	})
	w.Create(t, &corev1.Secret{ObjectMeta: kubetest.Meta(w.ns, "login")})
	before := w.snapshot()
	for _, resource := range []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets} {
		_, err = w.backup.Wrap(w.deleting(resource, "*")).Run(t.Context(), kubetest.Connect(t, w.Config))
		require.NoError(t, err)
	}
	run, err := w.backup.Close()
	require.NoError(t, err)

	saved, err := fs.ReadFile(w.dir, run+".jsonl")
	require.NoError(t, err)
	assert.Equal(t, sharing, strings.Count(string(saved), `"passphrase":`))
	assert.NotContains(t, string(saved), kubetest.SecretValue)
	other, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	_, err = w.tryRestore(backup.Restore{Identities: []age.Identity{other}})
	require.ErrorContains(t, err, "to another key")
	assert.Equal(t, objects+1, w.restore(backup.Restore{Identities: []age.Identity{key}}).Counts[backup.Restored])
	assert.Equal(t, before, w.snapshot())
}

func TestRecipientsThatCannotBeCombinedAreRefusedAtOnce(t *testing.T) {
	classic, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	hybrid, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	saving := &backup.Backup{Store: backup.Dir(t.TempDir()), Recipients: []age.Recipient{classic.Recipient(), hybrid.Recipient()}}
	assert.ErrorContains(t, saving.Wrap(world{ns: "a"}.deleting(cleanup.ConfigMaps, "*")).Validate(), "cannot be combined")
}

// patiently has the deadline that a sequence asks for.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), kubetest.Patience)
	t.Cleanup(cancel)
	return ctx
}
