package cleanup_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAStreamedListYieldsEachObjectOnceHoweverItEnds(t *testing.T) {
	const objects = 3000
	w := newWorld(t)
	w.configMaps(objects)
	pipeline := w.deleteAll()
	pipeline.Selector, pipeline.Predicate = cleanup.Query{Resource: cleanup.ConfigMaps, Labels: "!absent"}, always(cleanup.Keep("counted"))

	for ending, share := range map[string]float64{"whole": 1, "cut": 0.8, "cut early": 0.0001, "refused": 0} {
		var streams, touches, pagesAfter atomic.Int32
		w.through(func(request kubetest.Request, rw http.ResponseWriter, r *http.Request, forward http.Handler) {
			switch fromCache := request.Query.Has("resourceVersionMatch"); {
			case fromCache && request.Query.Has("fieldSelector"): // with an old etcd, only a write moves the cache on
				w.Patch(t, &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, "cm-0000")}, fmt.Sprintf(`{"data":{%q:"%d"}}`, ending[:3], touches.Add(1)+int32(len(ending))<<8))
			case fromCache && share == 0:
				streams.Add(1)
				kubetest.WriteStatus(rw, apierrors.NewTimeoutError("Too large resource version", 1))
				return
			case fromCache:
				streams.Add(1)
				assert.NotContains(t, []string{"", "0"}, request.Query.Get("resourceVersion"), "it could be stale")
				reply := httptest.NewRecorder()
				forward.ServeHTTP(reply, r)
				maps.Copy(rw.Header(), reply.Header())
				rw.Header().Del("Content-Length")
				_, _ = rw.Write(reply.Body.Bytes()[:int(share*float64(reply.Body.Len()))])
				return
			case request.Query.Has("continue") && streams.Load() > 0:
				pagesAfter.Add(1)
			}
			forward.ServeHTTP(rw, r)
		})
		kubetest.Eventually(t, "a list is streamed", func() bool {
			assert.Equal(t, map[cleanup.Outcome]int{cleanup.Kept: objects}, w.plan(pipeline).Counts, ending)
			streamed := streams.Swap(0) > 0
			return streamed && (pagesAfter.Swap(0) == 0) == (share == 1)
		})
	}
}

func TestLargeObjectsComeInSmallPages(t *testing.T) {
	const objects = 40
	w := newWorld(t)
	w.CreateMany(t, objects, func(i int) client.Object {
		configMap := &corev1.ConfigMap{ObjectMeta: kubetest.Meta(w.ns, fmt.Sprint("cm-", i))}
		configMap.Annotations = map[string]string{"large": strings.Repeat("x", 200<<10)}
		return configMap
	})
	proxy := w.through(nil)

	assert.Equal(t, objects, w.plan(unguarded(w.deleteAll())).Counts[cleanup.Planned])

	var limits []string
	for _, request := range proxy.Requests() {
		limits = append(limits, request.Query.Get("limit"))
	}
	assert.Equal(t, []string{"500", "7", "6", "6", "6", "6", "6", "6"}, limits)
}

func TestTheGuardsRequestsDoNotGrowWithNamespaces(t *testing.T) {
	w := newWorld(t)
	namespaces := []string{w.ns, w.Namespace(t), w.Namespace(t)}
	for _, namespace := range namespaces {
		owner := w.configMap("owner", in(namespace))
		w.widget("precious", in(namespace), w.ownedBy(owner), labelled(cleanup.KeepMark, "true"))
	}
	pipeline := w.deleteAll()
	pipeline.Scope, pipeline.Predicate = cleanup.In(namespaces...), cleanup.CascadeGuard()

	proxy := w.through(nil)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Protected: 3}, w.plan(pipeline).Counts)
	assert.Equal(t, 2, proxy.Counts()["list limitranges"], "in the first match's namespace, and then in all")

	w.asLeastPrivileged(pipeline)
	assert.Equal(t, map[cleanup.Outcome]int{cleanup.Protected: 3}, w.plan(pipeline).Counts, "who may not list all namespaces lists each")
}

func TestADeepTreeStopsNesting(t *testing.T) {
	const length = 40
	w := newWorld(t)
	last := w.configMap("root")
	for i := range length {
		last = w.configMap(fmt.Sprint("link-", i), w.ownedBy(last))
	}
	pipeline := w.deleteAll()
	pipeline.Predicate, pipeline.Preview = cleanup.Name("root"), true

	levels, all := 0, 0
	for level := w.plan(pipeline).Entries[0].Dependants; len(level) > 0; level = level[0].Dependants {
		levels, all = levels+1, all+len(level)
	}
	assert.Equal(t, []int{16, length}, []int{levels, all})
}
