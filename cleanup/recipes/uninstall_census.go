package recipes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// byUID holds what was found before the first write, since the run destroys the evidence. One
// sequence may run on several clusters at once, and only a UID tells their objects apart.
type byUID[T any] struct{ values sync.Map }

func (m *byUID[T]) put(item cleanup.Item, value T) { m.values.Store(item.Ref().UID, value) }

func (m *byUID[T]) get(uid types.UID) (value T, found bool) {
	stored, _ := m.values.Load(uid)
	value, found = stored.(T)
	return value, found
}

// census is the look at the manifest's live objects that an uninstall begins with.
func (in *inventory) census(scope cleanup.Scope) cleanup.Precondition {
	var reads []cleanup.Read
	for _, resource := range slices.Sorted(maps.Keys(in.names)) {
		reads = append(reads, cleanup.Read{Resource: resource, Names: in.only(resource), Whole: resource == cleanup.ClusterRoleBindings})
	}
	needs := cleanup.Needs{Lists: reads, OptionalLists: []cleanup.Read{{Resource: cleanup.Secrets, ClusterWide: true}}}
	return cleanup.Precondition{Scope: scope, Needs: needs, Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
		members, namesakes := map[types.UID]cleanup.Item{}, map[types.UID]cleanup.Ref{}
		for _, read := range reads {
			for item, err := range pass.List(ctx, read) {
				switch ref := item.Ref(); {
				case errors.Is(err, cleanup.ErrNotServed):
				case err != nil:
					return cleanup.Unknown("cannot read the manifest's objects: %v", err)
				case in.has(ref):
					members[ref.UID] = item
				case in.takesDefault(ref):
					namesakes[ref.UID] = ref
				}
			}
		}
		live := slices.SortedFunc(maps.Values(members), byName)
		if in.release == (managed.Deployer{}) {
			if verdict := in.checkDefaultNamespace(pass, live, namesakes); !verdict.IsMatch() {
				return verdict
			}
			if err := in.findDeployer(ctx, pass, live); err != nil {
				return cleanup.Unknown("cannot tell which release the manifest is of: %v", err)
			}
		}
		for _, item := range live {
			if !in.spares(ctx, pass, item).IsMatch() {
				for _, owner := range item.Object().GetOwnerReferences() {
					in.ownersOfSpared.values.Store(owner.UID, item.Ref())
				}
			}
		}
		return cleanup.Match("the manifest's objects are where it says")
	}}
}

func (in *inventory) checkNamespaces(_ context.Context, pass *cleanup.Pass) cleanup.Verdict {
	if homeless := in.needDefault(pass); len(homeless) > 0 && in.namespace == "" {
		return cleanup.Keep("%s %s names no namespace: give the one that it was installed in", homeless[0].Kind, homeless[0].Metadata.Name)
	}
	return cleanup.Match("every object has its namespace")
}

// needDefault returns the namespaced members that name no namespace.
func (in *inventory) needDefault(pass *cleanup.Pass) []member {
	return slices.DeleteFunc(slices.Clone(in.homeless), func(object member) bool {
		served, err := pass.ResolveKind(object.groupKind().WithVersion(""))
		return err != nil || !served.Namespaced || evidence.IsInEveryNamespace(served.Resource, object.Metadata.Name)
	})
}

// checkDefaultNamespace catches a wrong namespace, with which only the cluster-scoped half of an install
// would go. That the other half is missing proves nothing: an earlier run may have taken it.
func (in *inventory) checkDefaultNamespace(pass *cleanup.Pass, live []cleanup.Item, namesakes map[types.UID]cleanup.Ref) cleanup.Verdict {
	fits := cleanup.Match("")
	var atStake, releasedElsewhere []cleanup.Item
	// The manifest, or a live binding, may show that the namespace is meant.
	found, meant := map[string]int{}, slices.Contains(in.names[cleanup.Namespaces], in.namespace)
	for _, item := range live {
		release := managed.ReleaseOf(item.Object())
		if release.Namespace == in.namespace && in.namespace != "" {
			return fits
		}
		if meant = meant || bindsAccountIn(item, in.namespace); in.takesDefault(item.Ref()) {
			found[in.namespace]++
		} else if atStake = append(atStake, item); release.Namespace != "" && item.Ref().Namespace == "" {
			releasedElsewhere = append(releasedElsewhere, item)
		}
	}
	if in.namespace == "" || len(atStake) == 0 {
		return fits
	}
	if len(releasedElsewhere) > 0 && found[in.namespace] == 0 {
		other := releasedElsewhere[0]
		return cleanup.Keep("%s belongs to a Helm release in namespace %s, not %s", other.Ref(), managed.ReleaseOf(other.Object()).Namespace, in.namespace)
	}
	for _, ref := range namesakes {
		found[ref.Namespace]++
	}
	expected := len(in.needDefault(pass))
	for _, namespace := range slices.Sorted(maps.Keys(found)) {
		if there := found[namespace]; !meant && 2*there > expected && there > 2*found[in.namespace] {
			return cleanup.Keep("the manifest seems to be installed in namespace %s, not %s: %s has %s of it, and would lose %s",
				namespace, in.namespace, namespace, phrase.Count(there, "object"), atStake[0].Ref())
		}
	}
	return fits
}

func bindsAccountIn(item cleanup.Item, namespace string) bool {
	if item.Resource() != cleanup.ClusterRoleBindings {
		return false
	}
	binding, err := cleanup.As[*rbacv1.ClusterRoleBinding](item)
	return err == nil && slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool { return subject.Namespace == namespace })
}
