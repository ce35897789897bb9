package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// ErrHidden is the error of a read that a tenant may not make, and that a stage asked for only as
// one of [AnyResource]. A tenant has a scope of named namespaces, and may not list ClusterRoleBindings.
//
// Such reads do not fail the run, and share one warning. They prove no absence. For a resource that
// is named, and in a [Sequence], a forbidden read is a failure as any other.
var ErrHidden = errors.New("no permission to list every resource")

// tenancy is what a run could and could not see. A nil one excuses nothing.
type tenancy struct {
	asking        sync.Mutex
	asked, tenant bool

	mu     sync.Mutex
	hidden map[string][]string // resources by namespace, where "" is the cluster
	listed []string            // the namespaces in which a list succeeded
}

// hide notes a read that only a tenant's narrow rights forbid, and tags its error as [ErrHidden].
func (p *Pass) hide(ctx context.Context, read grant, err error) error {
	if p.tenancy == nil || p.scope.reach != namedNamespaces || !apierrors.IsForbidden(err) {
		return err
	}
	asAny := slices.ContainsFunc(p.grants, func(g grant) bool { return g.covers(read) && g.resource == everyResource() })
	byName := slices.ContainsFunc(p.grants, func(g grant) bool { return g.covers(read) && g.resource != everyResource() })
	if !asAny || (byName && read.namespace != "") || !p.isTenant(ctx) {
		return err
	}
	t := p.tenancy
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hidden == nil {
		t.hidden = map[string][]string{}
	}
	t.hidden[read.namespace] = appendNew(t.hidden[read.namespace], read.resource.String())
	return tagged{err, ErrHidden}
}

// isTenant tells a tenant from an administrator whose role has a hole, and who should hear of that.
func (p *Pass) isTenant(ctx context.Context) bool {
	t := p.tenancy
	t.asking.Lock()
	defer t.asking.Unlock()
	if bindings, err := p.resolve(ClusterRoleBindings); err == nil && !t.asked {
		for _, err := range p.api.Pages(ctx, kubeapi.Listing{Resource: bindings, Name: "cluster-admin"}) {
			t.tenant = apierrors.IsForbidden(err)
			t.asked = t.tenant || err == nil
		}
	}
	return t.tenant
}

func (t *tenancy) noteListed(namespace string) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.listed = appendNew(t.listed, namespace)
	}
}

// report gives one warning for all that was hidden. A namespace that showed nothing at all is a
// failure, since it is more likely misspelled or someone else's.
func (t *tenancy) report(problems problems) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var partial, unseen []string
	resources := sets.New[string]()
	for _, namespace := range slices.Sorted(maps.Keys(t.hidden)) {
		if slices.Contains(t.listed, namespace) && namespace != "" {
			partial = append(partial, namespace)
			resources.Insert(t.hidden[namespace]...)
		} else if namespace != "" {
			problems.fail(fmt.Errorf("every list in namespace %s is forbidden", namespace))
		}
	}
	if len(t.hidden[""]) > 0 {
		unseen = append(unseen, "the rest of the cluster")
	}
	if len(partial) > 0 {
		unseen = append(unseen, fmt.Sprintf("%s in %s (%s)", phrase.Count(len(resources), "resource"), phrase.Some(partial), phrase.Some(builtInFirst(resources))))
	}
	if len(unseen) > 0 {
		problems.warn("not seen, for lack of permission: " + strings.Join(unseen, ", and "))
	}
}

// builtInFirst puts the names in front that a reader knows.
func builtInFirst(resources sets.Set[string]) []string {
	var builtIn, custom []string
	for _, name := range sets.List(resources) {
		if plural, group, _ := strings.Cut(name, "."); kubeapi.IsBuiltIn(group) {
			builtIn = append(builtIn, plural)
		} else {
			custom = append(custom, name)
		}
	}
	return append(builtIn, custom...)
}
