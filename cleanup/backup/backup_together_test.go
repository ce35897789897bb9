package backup_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktest "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestMoreMatchesThanWorkersAreRightWithAWarningALimitAndARival(t *testing.T) {
	w := newWorld(t)
	const each = 40
	fates := []string{"untouched", "marked", "edited", "taken"}
	objects := each * len(fates)
	fateOf := map[string]string{}
	for i := range objects {
		fateOf[fmt.Sprint("cm-", i)] = fates[i%len(fates)]
	}
	named := func(name string) *corev1.ConfigMap { return &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, name)} }
	w.CreateMany(t, objects, func(i int) client.Object {
		configMap := named(fmt.Sprint("cm-", i))
		configMap.Data = map[string]string{"was": "untouched"}
		return configMap
	})
	child := w.configMap("child", reread(w, named("cm-0")))

	// The rival acts on each object once it is saved, and before its deletion arrives.
	var met sync.Map
	proxy := kubetest.NewProxy(t, w.Config, func(request kubetest.Request, reply http.ResponseWriter, r *http.Request, forward http.Handler) {
		defer forward.ServeHTTP(reply, r)
		if request.Verb != "delete" {
			return
		}
		if _, again := met.LoadOrStore(request.Name, true); again {
			return
		}
		patch := func(text string) error {
			return w.Client.Patch(t.Context(), named(request.Name), client.RawPatch(types.MergePatchType, []byte(text)))
		}
		switch fateOf[request.Name] {
		case "marked":
			assert.NoError(t, patch(`{"metadata":{"annotations":{"`+cleanup.KeepMark+`":"true"}},"data":{"was":"marked"}}`))
		case "edited":
			assert.NoError(t, patch(`{"data":{"was":"edited"}}`))
		case "taken":
			assert.NoError(t, w.Client.Delete(t.Context(), named(request.Name)))
		}
	})
	clock := clocktest.NewFakePassiveClock(time.Now())
	task := func(limit int) cleanup.Pipeline {
		pipeline := w.deleting(cleanup.ConfigMaps, "cm-*")
		pipeline.Clock, pipeline.Limit = clock, cleanup.AtMost(limit)
		pipeline.Deleter = cleanup.Warn{Name: "stale", Period: time.Hour, Deleter: pipeline.Deleter}
		return w.backup.Wrap(pipeline)
	}
	run := func(limit int) (*cleanup.Report, error) {
		report, err := task(limit).Run(t.Context(), kubetest.Connect(t, proxy.Config))
		_, closeErr := w.backup.Close()
		require.NoError(t, closeErr)
		return report, err
	}

	report, err := run(objects)
	require.NoError(t, err)
	require.Equal(t, objects, report.Counts[cleanup.Warned])

	clock.SetTime(clock.Now().Add(2 * time.Hour))
	writes := len(proxy.Writes())
	report, err = task(objects).Plan(t.Context(), kubetest.Connect(t, proxy.Config))
	require.NoError(t, err)
	require.Equal(t, objects, report.Counts[cleanup.Planned])
	require.Len(t, proxy.Writes(), writes)

	_, err = run(objects - 1)
	require.ErrorIs(t, err, cleanup.ErrRefused)
	require.Zero(t, proxy.Counts()["delete configmaps"])

	report, err = run(objects)
	require.NoError(t, err)
	wanted := map[string]cleanup.Outcome{"untouched": cleanup.Deleted, "marked": cleanup.Protected, "edited": cleanup.Deleted, "taken": cleanup.AlreadyGone}
	got := kubetest.Outcomes(report.Entries)
	for name, fate := range fateOf {
		assert.Equal(t, wanted[fate], got[name], "%s, which was %s", name, fate)
	}
	w.AwaitGone(t, child)

	w.restore(backup.Restore{})

	var left corev1.ConfigMapList
	require.NoError(t, w.Client.List(t.Context(), &left, client.InNamespace(w.ns)))
	data := map[string]string{}
	for _, configMap := range left.Items {
		data[configMap.Name] = configMap.Data["was"]
	}
	for name, fate := range fateOf {
		if fate == "taken" { // to the run, that looks like its own request sent twice
			fate = "untouched"
		}
		assert.Equal(t, fate, data[name], name)
	}
	assert.Equal(t, reread(w, named("cm-0")).UID, reread(w, child).OwnerReferences[0].UID)
}
