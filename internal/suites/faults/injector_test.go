package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// sabotage makes the library look broken from the server's side, to show that the checks notice.
type sabotage int

const (
	none sabotage = iota
	dropPreconditions
	failedListIsEmpty
	startingLooksReady
	noServerDate
	cutStreamLooksWhole
)

// injector disturbs a share of the requests.
type injector struct {
	seed     uint64
	rate     float64
	sabotage sabotage
	// meddle changes an object just before a write to it arrives.
	meddle func(random *rand.Rand, name string)
	// The requests from restartAt on, as many as startingFor, reach a server that is starting.
	restartAt, startingFor int64
	requests               atomic.Int64
	// beforeSelection runs ahead of each list of candidates.
	beforeSelection func()
	// beforeWrite sees the name of each object that is about to be written.
	beforeWrite func(name string)

	mu       sync.Mutex
	attempts map[string]uint64
}

// diceFor depends on the request and on how often it came before, not on the order of arrival.
func (in *injector) diceFor(request kubetest.Request, path string) *rand.Rand {
	key := fmt.Sprint(request.Verb, request.Resource, request.Name, request.Query.Has("continue"))
	if request.Resource == "" {
		key = path
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.attempts[key]++
	hash := fnv.New64()
	fmt.Fprint(hash, key, in.attempts[key])
	return rand.New(rand.NewPCG(in.seed, hash.Sum64()))
}

func (in *injector) intercept(request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
	random := in.diceFor(request, r.URL.Path)
	body, _ := io.ReadAll(r.Body) // also lets the server notice a client that gives up
	if request.IsWrite() && in.sabotage == dropPreconditions {
		body = withoutPreconditions(body)
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if request.Query.Has("limit") { // small pages, so that there are later pages to fail
		request.Query.Set("limit", "7")
		r.URL.RawQuery = request.Query.Encode()
	}
	if request.Query.Has("resourceVersionMatch") { // with an old etcd the cache could not answer, and no list would be streamed
		request.Query.Del("resourceVersionMatch")
		request.Query.Del("resourceVersion")
		if in.sabotage == cutStreamLooksWhole {
			request.Query.Set("labelSelector", "nothing-has-this")
		}
		r.URL.RawQuery = request.Query.Encode()
	}
	if request.IsWrite() {
		in.beforeWrite(request.Name)
	}
	if request.Name != "" && request.IsWrite() && random.IntN(4) == 0 {
		in.meddle(random, request.Name)
	}

	if request.Query.Has("labelSelector") {
		in.beforeSelection()
	}

	sinceRestart := in.requests.Add(1) - in.restartAt
	switch starting := sinceRestart >= 0 && sinceRestart < in.startingFor; {
	case starting && in.sabotage == startingLooksReady && (r.URL.Path == "/readyz" || request.Resource == "customresourcedefinitions"):
		http.NotFound(w, r)
	case starting:
		kubetest.Starting(request, w, r, forward)
	case random.Float64() >= in.rate, request.Verb != "list" && in.sabotage == failedListIsEmpty: // other faults would only end the run early
		forward.ServeHTTP(w, r)
	case request.Verb == "list" && in.sabotage == failedListIsEmpty:
		request.Query.Set("labelSelector", "nothing-has-this")
		r.URL.RawQuery = request.Query.Encode()
		forward.ServeHTTP(w, r)
	default:
		inject(random, request, w, r, forward)
	}
}

func inject(random *rand.Rand, request kubetest.Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
	applied := func() *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		forward.ServeHTTP(reply, r)
		return reply
	}
	truncate := func(admitIt bool) {
		reply := applied()
		part := reply.Body.Bytes()[:random.IntN(max(reply.Body.Len(), 1))]
		maps.Copy(w.Header(), reply.Header())
		w.Header().Set("Content-Length", strconv.Itoa(len(part)))
		if admitIt {
			w.Header().Set("Content-Length", strconv.Itoa(reply.Body.Len()))
		}
		w.WriteHeader(reply.Code)
		_, _ = w.Write(part)
	}
	faults := []func(){
		func() {
			kubetest.WriteStatus(w, apierrors.NewForbidden(schema.GroupResource{Resource: request.Resource}, request.Name, errors.New("injected")))
		},
		func() {
			w.Header().Set("Retry-After", "0")
			kubetest.WriteStatus(w, apierrors.NewTooManyRequests("injected", 0))
		},
		func() { kubetest.WriteStatus(w, apierrors.NewInternalError(errors.New("injected"))) },
		func() { http.Error(w, "service unavailable", http.StatusServiceUnavailable) },
		func() { http.NotFound(w, r) },
		func() { truncate(true) },
		func() { truncate(false) },
		func() { <-r.Context().Done() },
		func() { applied(); panic(http.ErrAbortHandler) },
		func() { applied(); kubetest.WriteStatus(w, apierrors.NewTimeoutError("injected", 0)) },
	}
	if token := request.Query.Get("continue"); token != "" && random.IntN(2) == 0 {
		expired := apierrors.NewResourceExpired("injected")
		expired.ErrStatus.Continue = []string{token, ""}[random.IntN(2)]
		kubetest.WriteStatus(w, expired)
		return
	}
	faults[random.IntN(len(faults))]()
}

func withoutPreconditions(body []byte) []byte {
	var options map[string]json.RawMessage
	if json.Unmarshal(body, &options) != nil {
		return body
	}
	delete(options, "preconditions")
	delete(options, "deleteOptions") // an eviction's
	body, _ = json.Marshal(options)
	return body
}
