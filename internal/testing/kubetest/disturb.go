package kubetest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// Starting answers as an API server does for a moment after it has started: it is not ready, and
// neither discovers nor serves custom resources.
func Starting(_ Request, w http.ResponseWriter, r *http.Request, forward http.Handler) {
	isCustom := func(group string) bool { return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") }
	switch parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/"); {
	case parts[0] == "readyz":
		http.Error(w, "[-]poststarthook/crd-informer-synced failed", http.StatusInternalServerError)
	case parts[0] == "apis" && len(parts) == 1:
		withoutGroups(w, r, forward, isCustom)
	case parts[0] == "apis" && isCustom(parts[1]):
		http.NotFound(w, r)
	default:
		forward.ServeHTTP(w, r)
	}
}

func withoutGroups(w http.ResponseWriter, r *http.Request, forward http.Handler, hidden func(group string) bool) {
	reply := httptest.NewRecorder()
	forward.ServeHTTP(reply, r)
	var document map[string]json.RawMessage
	if json.Unmarshal(reply.Body.Bytes(), &document) != nil {
		http.Error(w, "no discovery document", http.StatusBadGateway)
		return
	}
	for _, field := range []string{"items", "groups"} { // of aggregated and of older discovery
		var groups []json.RawMessage
		if json.Unmarshal(document[field], &groups) == nil {
			document[field], _ = json.Marshal(slices.DeleteFunc(groups, func(text json.RawMessage) bool {
				var group struct {
					Name     string
					Metadata struct{ Name string }
				}
				return json.Unmarshal(text, &group) == nil && hidden(group.Name+group.Metadata.Name)
			}))
		}
	}
	maps.Copy(w.Header(), reply.Header())
	w.Header().Del("Content-Length")
	_ = json.NewEncoder(w).Encode(document) // the client may have gone
}

// WithServerClock returns a config whose replies are dated as by a server whose clock is off by that much.
func WithServerClock(config *rest.Config, offset time.Duration) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return redated{next, offset} })
	return config
}

type redated struct {
	next   http.RoundTripper
	offset time.Duration
}

func (r redated) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		response.Header.Set("Date", time.Now().Add(r.offset).UTC().Format(http.TimeFormat))
	}
	return response, err
}

// Install creates a CRD and waits until its resource is discovered.
func (e *Env) Install(t testing.TB, crd *apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	assert.NoError(t, e.Client.Create(t.Context(), crd))
	Eventually(t, crd.Name+" is discovered", func() bool {
		_, lists, _ := discovery.NewDiscoveryClientForConfigOrDie(e.Config).ServerGroupsAndResources()
		for _, list := range lists {
			for _, resource := range list.APIResources {
				if strings.HasPrefix(list.GroupVersion, crd.Spec.Group+"/") && resource.Name == crd.Spec.Names.Plural {
					return true
				}
			}
		}
		return false
	})
}

// BreakGroup registers an API group that has no backend, and waits until discovery shows it as down.
func (e *Env) BreakGroup(t testing.TB, group string) {
	t.Helper()
	broken := Custom("apiregistration.k8s.io/v1", "APIService", "", "v1beta1."+group)
	broken.Object["spec"] = map[string]any{
		"group": group, "version": "v1beta1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
		"service": map[string]any{"namespace": "default", "name": "absent"},
	}
	e.Create(t, broken)
	Eventually(t, group+" is down", func() bool {
		_, _, err := discovery.NewDiscoveryClientForConfigOrDie(e.Config).ServerGroupsAndResources()
		return err != nil && strings.Contains(err.Error(), group+"/")
	})
}
