package backup_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	clocktest "k8s.io/utils/clock/testing"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/undo"
	"github.com/kubesweep/kubesweep/orphans"
)

// data is a bound claim, and a file on the volume that would go with it.
func (w world) data() (claim *corev1.PersistentVolumeClaim, file string) {
	_, file = w.Volume(w.t, w.ns, "Delete", w.ns, "data")
	w.Create(w.t, claimOf(w.ns))
	return w.boundClaim("data"), file
}

func (w world) volume() *corev1.PersistentVolume {
	return reread(w, &corev1.PersistentVolume{ObjectMeta: kubetest.Meta("", w.ns)})
}

func (w world) assertPolicy(want corev1.PersistentVolumeReclaimPolicy) {
	w.t.Helper()
	_, marked := undo.RetainedOf(w.volume())
	assert.Equal(w.t, want, w.volume().Spec.PersistentVolumeReclaimPolicy)
	assert.Equal(w.t, want == corev1.PersistentVolumeReclaimRetain, marked)
}

// released deletes the claim under a backup, and waits until Kubernetes would have destroyed the data.
func (w world) released() (file string) {
	_, file = w.data()
	w.sweep(w.deleting(cleanup.PersistentVolumeClaims, "*"))
	await(w, w.volume(), func(v *corev1.PersistentVolume) bool { return v.Status.Phase == corev1.VolumeReleased })
	return file
}

// expire moves only this test's deadline into the past, since a clock that is ahead would free the other tests' volumes too.
func (w world) expire() {
	mark, _ := undo.RetainedOf(w.volume())
	mark.Until = time.Now().Add(-time.Minute)
	w.Patch(w.t, w.volume(), string(mark.Patch()))
}

func (w world) awaitDestroyed(file string) {
	kubetest.Eventually(w.t, "the data is destroyed", func() bool { _, err := os.Stat(file); return os.IsNotExist(err) })
}

func (w world) refusing(verb, resource string) *rest.Config {
	return kubetest.NewProxy(w.t, w.Config, func(request kubetest.Request, out http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request.Verb == verb && request.Resource == resource {
			kubetest.WriteStatus(out, apierrors.NewForbidden(corev1.Resource(resource), request.Name, assert.AnError))
		} else {
			forward.ServeHTTP(out, r)
		}
	}).Config
}

func TestAVolumesDataComesBack(t *testing.T) {
	for writes := range int32(4) {
		t.Run(fmt.Sprint("after a restore that made ", writes, " writes"), func(t *testing.T) {
			w := newWorld(t)
			file := w.released()
			mark, _ := undo.RetainedOf(w.volume())
			assert.WithinDuration(t, time.Now().Add(7*24*time.Hour), mark.Until, time.Minute)

			w.killedRestore(writes)
			w.restore(backup.Restore{})

			assert.Equal(t, w.boundClaim("data").UID, w.volume().Spec.ClaimRef.UID)
			w.assertPolicy("Delete")
			assert.FileExists(t, file)
		})
	}
}

func TestADryRunAndARehearsalRetainNothing(t *testing.T) {
	w := newWorld(t)
	w.data()
	pipeline := w.backup.Wrap(w.deleting(cleanup.PersistentVolumeClaims, "*"))
	plan, err := pipeline.Plan(t.Context(), kubetest.Connect(t, w.Config))
	require.NoError(t, err)
	assert.Contains(t, plan.Entries[0].Reason, "the data of PersistentVolume "+w.ns+" is kept for 7d")
	pipeline.Deleter = cleanup.ServerDryRun(pipeline.Deleter)
	_, err = pipeline.Run(t.Context(), kubetest.Connect(t, w.Config))
	require.NoError(t, err)
	w.assertPolicy("Delete")
}

func TestAClaimGoesOnlyIfItsVolumeIsRetainedAndTheOtherWayRound(t *testing.T) {
	w := newWorld(t)
	claim, file := w.data()
	run := func(config *rest.Config) error {
		_, err := w.backup.Wrap(w.deleting(cleanup.PersistentVolumeClaims, "*")).Run(t.Context(), kubetest.Connect(t, config))
		_, closeErr := w.backup.Close()
		return errors.Join(err, closeErr)
	}
	assert.ErrorContains(t, run(w.refusing("patch", "persistentvolumes")), "its volume cannot be retained")
	assert.ErrorContains(t, run(w.refusing("list", "persistentvolumes")), "its volume cannot be retained")
	assert.Error(t, run(w.refusing("delete", "persistentvolumeclaims")))
	w.AssertKept(t, claim)
	w.assertPolicy("Delete")
	runs, err := backup.History{From: w.dir}.Read()
	require.NoError(t, err)
	assert.Empty(t, runs, "nothing was changed")

	w.backup.SkipVolumes = true
	require.NoError(t, run(w.refusing("list", "persistentvolumes")))
	w.awaitDestroyed(file)
	assert.Contains(t, w.restore(backup.Restore{RunName: backup.LatestRun}).Entries[0].Reason, "it is back without its data")
}

func TestAVolumeThatAKilledRunLeftRetainedIsNotLostByTheNext(t *testing.T) {
	w := newWorld(t)
	_, file := w.data()
	w.Patch(t, w.volume(), string(undo.Retained{Policy: "Delete", Until: time.Now().Add(time.Hour), Run: "killed"}.Patch()))

	w.sweep(w.deleting(cleanup.PersistentVolumeClaims, "*"))

	mark, _ := undo.RetainedOf(w.volume())
	assert.Greater(t, time.Until(mark.Until), 6*24*time.Hour)
	w.restore(backup.Restore{})
	w.assertPolicy("Delete")
	assert.FileExists(t, file)
}

func TestAnyLaterRunWithABackupFreesAnOverdueVolume(t *testing.T) {
	w := newWorld(t)
	file := w.released()
	other := world{w.Env, t, w.ns, "", &backup.Backup{Store: backup.Dir(t.TempDir()), Keep: time.Nanosecond}}
	other.sweep(w.deleting(cleanup.ConfigMaps, "none"))
	w.assertPolicy("Retain")

	w.expire()
	other.sweep(w.deleting(cleanup.ConfigMaps, "none"))

	w.awaitDestroyed(file)
	_, err := w.tryRestore(backup.Restore{})
	assert.ErrorContains(t, err, "it is back without its data")
}

func TestAShorterKeepFreesTheVolumesOfItsFolder(t *testing.T) {
	w := newWorld(t)
	file := w.released()
	mark, _ := undo.RetainedOf(w.volume())
	_, suffix, _ := strings.Cut(mark.Run, "-")
	mark.Run = "20260101T000000Z-" + suffix
	require.NoError(t, os.Rename(w.onlyFile(), filepath.Join(string(w.dir), mark.Run+".jsonl")))
	w.Patch(t, w.volume(), string(mark.Patch()))
	w.backup.Keep = time.Hour
	idle := w.backup.Wrap(w.deleting(cleanup.ConfigMaps, "none"))
	freed := cleanup.RetainedVolume{Name: w.ns, Bytes: 1 << 30, Until: mark.Until, Freed: true, Task: mark.Task}

	plan, err := idle.Plan(t.Context(), kubetest.Connect(t, w.Config))
	require.NoError(t, err)
	assert.Contains(t, plan.Volumes, freed)
	w.assertPolicy("Retain")

	assert.Contains(t, w.sweep(w.deleting(cleanup.ConfigMaps, "none")).Volumes, freed)
	w.awaitDestroyed(file)
}

func TestARetainedVolumeIsShownAndNeverDeletedAsAnObject(t *testing.T) {
	w := newWorld(t)
	file := w.released()
	all := w.deleting(cleanup.PersistentVolumes, w.ns)
	all.Scope, all.Selector = cleanup.WholeCluster(), cleanup.Query{Resource: cleanup.PersistentVolumes, Names: cleanup.Only(w.ns)}
	scan := all
	scan.Predicate = orphans.Scan{}.Predicate(orphans.Checks()[0])
	for _, pipeline := range []cleanup.Pipeline{all, scan} {
		report, err := pipeline.Run(t.Context(), kubetest.Connect(t, w.Config))
		require.NoError(t, err)
		assert.Regexp(t, "^protected .*is retained for backup .* until", fmt.Sprint(report.Entries[0]))
	}

	scan.Clock = clocktest.NewFakePassiveClock(time.Now().Add(8 * 24 * time.Hour))
	report, err := scan.Run(t.Context(), kubetest.Connect(t, w.Config))

	require.NoError(t, err)
	assert.Equal(t, cleanup.Proven, report.Entries[0].Grade)
	w.awaitDestroyed(file)
}
