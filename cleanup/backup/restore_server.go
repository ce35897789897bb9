package backup

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup/internal/fields"
	"github.com/kubesweep/kubesweep/internal/apistatus"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const fieldManager = "kubesweep-restore"

// server is the cluster that is restored into.
type server struct {
	origin    cleanup.Origin
	api       *kubeapi.Client
	client    dynamic.Interface
	discovery rest.Interface
	// resources, statuses and namespaces remember the successful answers of resolve, hasStatus and checkNamespace.
	resources, statuses, namespaces sync.Map
}

func connect(ctx context.Context, config *rest.Config) (*server, error) {
	if config == nil {
		return nil, invalid("there is no config")
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS = -1
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	cluster, err := cleanup.Connect(config)
	if err != nil {
		return nil, err
	}
	resources, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	to := &server{discovery: resources.RESTClient()}
	var errs [3]error
	to.api, errs[0] = kubeapi.New(config, false)
	to.client, errs[1] = dynamic.NewForConfig(config)
	to.origin, errs[2] = cluster.Origin(ctx)
	return to, errors.Join(errs[:]...)
}

// await polls until a condition holds, and reports false if the time runs out.
func await(ctx context.Context, until time.Time, done func() (bool, error)) (bool, error) {
	for pause := (wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Steps: 99, Cap: time.Second}); ; {
		if holds, err := done(); holds || err != nil || time.Now().After(until) {
			return holds, err
		}
		if !kubeapi.Sleep(ctx, pause.Step()) {
			return false, context.Cause(ctx)
		}
	}
}

// resolve takes any version if the kind has none. Its error is kubeapi.ErrNotServed only if that is sure.
func (v *server) resolve(ctx context.Context, kind schema.GroupVersionKind, maxAge time.Duration) (*kubeapi.Resource, error) {
	if known, found := v.resources.Load(kind); found {
		resource, _ := known.(*kubeapi.Resource)
		return resource, nil
	}
	catalog, err := v.api.Catalog(ctx, maxAge)
	if err != nil {
		return nil, err
	}
	resource, err := catalog.ForKind(kind)
	if err == nil {
		v.resources.Store(kind, resource)
	}
	return resource, err
}

func (h header) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(h.APIVersion, h.Kind)
}

// hasStatus reports whether the status is a subresource, and so is dropped at a creation.
func (v *server) hasStatus(ctx context.Context, s *saved) (bool, error) {
	if known, found := v.statuses.Load(s.kind()); found {
		return known == true, nil
	}
	var list metav1.APIResourceList
	if err := v.discovery.Get().AbsPath("/apis", s.APIVersion).Do(ctx).Into(&list); err != nil {
		return false, fmt.Errorf("discover %s: %w", s.APIVersion, err)
	}
	has := func(subresource string) bool {
		name := path.Join(schema.ParseGroupResource(string(s.Resource)).Resource, subresource)
		return slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == name })
	}
	if !has("") {
		return false, fmt.Errorf("discovery does not list %s", s.Resource)
	}
	v.statuses.Store(s.kind(), has("status"))
	return has("status"), nil
}

func (v *server) resourceOf(h header) dynamic.ResourceInterface {
	return v.client.Resource(schema.ParseGroupResource(string(h.Resource)).WithVersion(h.kind().Version)).Namespace(h.Namespace)
}

// get returns nil only if the server says that this very object is absent. A proxy's 404 is an error.
func (v *server) get(ctx context.Context, h header) (*unstructured.Unstructured, error) {
	object, err := v.resourceOf(h).Get(ctx, h.Name, metav1.GetOptions{})
	if apistatus.IsAbsent(err, h.Name) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", h.Ref, err)
	}
	return object, nil
}

// edit changes a live object, and starts again if one of the same fields has changed meanwhile.
func (r *restorer) edit(ctx context.Context, h header, live *unstructured.Unstructured, change func(*unstructured.Unstructured) error, subresource ...string) (*unstructured.Unstructured, error) {
	const attempts = 8
	for attempt := 1; ; attempt++ {
		wanted := live.DeepCopy()
		if err := change(wanted); err != nil {
			return nil, err
		}
		patch, err := fields.Patch(live.Object, wanted.Object)
		if patch == nil || r.dryRun {
			return wanted, err
		}
		edited, err := r.resourceOf(h).Patch(ctx, h.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
		if err == nil {
			return edited, nil
		}
		switch fresh, getErr := r.get(ctx, h); {
		case getErr == nil && (fresh == nil || fresh.GetUID() != live.GetUID()):
			return nil, errVanished
		case getErr != nil || attempt == attempts || fresh.GetResourceVersion() == live.GetResourceVersion():
			return nil, withoutValues(h, err)
		default:
			live = fresh
		}
	}
}

// withoutValues drops the message of a refusal that could quote a Secret.
func withoutValues(h header, err error) error {
	if h.Resource == cleanup.Secrets && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
		return fmt.Errorf("the server refuses the Secret: %s", apierrors.ReasonForError(err))
	}
	return err
}
