package recipes

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// inventory indexes a manifest, and holds what the preconditions find of its objects.
type inventory struct {
	// namespace is the default one, and release the one that an object must carry. Either may be empty.
	namespace string
	release   managed.Deployer

	members map[kindAndName][]member
	// names has the members of each resource.
	names map[cleanup.Resource][]string
	// defined has the CRD of each kind that the manifest defines.
	defined map[schema.GroupKind]member
	// homeless are the members that name no namespace.
	homeless, workloads []member
	// size counts the members, and voters those that their deployer would mark.
	size, voters int
	// removable matches a member that may go, and unmanaged what no owner outside the manifest would put back.
	removable, unmanaged cleanup.Predicate

	// deployers has the members that carry the manifest's own deployer.
	deployers byUID[managed.Deployer]
	// ownersOfSpared has, for an owner, a member that must not go with it.
	ownersOfSpared byUID[cleanup.Ref]
	// claimMakers has the StatefulSet of a claim, and claimsLeft the reverse.
	claimMakers byUID[cleanup.Ref]
	claimsLeft  byUID[[]string]
	// registrations has the webhook configurations and APIServices that there were.
	registrations byUID[struct{}]
}

type kindAndName struct {
	kind schema.GroupKind
	name string
}

func (u Uninstall) index() *inventory {
	in := &inventory{namespace: u.Namespace, members: map[kindAndName][]member{}, names: map[cleanup.Resource][]string{}, defined: map[schema.GroupKind]member{}}
	if u.Release != "" {
		in.release = managed.Deployer{Tool: managed.Helm, Namespace: u.Namespace, Name: u.Release}
	}
	in.unmanaged = cleanup.Unmanaged(cleanup.PredicateFunc(in.isMember))
	in.removable = cleanup.All(cleanup.PredicateFunc(in.isMember), in.unmanaged)
	for _, crd := range u.Manifest.members {
		if _, group, _ := strings.Cut(crd.Metadata.Name, "."); crd.builtIn() == cleanup.CustomResourceDefinitions {
			in.defined[schema.GroupKind{Group: group, Kind: crd.Spec.Names.Kind}] = crd
		}
	}
	for _, object := range u.Manifest.members {
		key := kindAndName{object.groupKind(), object.Metadata.Name}
		resource := cmp.Or(object.builtIn(), cleanup.Resource(in.defined[key.kind].Metadata.Name), cleanup.Resource(key.kind.String()))
		repeated := slices.ContainsFunc(in.members[key], func(other member) bool { return other.Metadata.Namespace == object.Metadata.Namespace })
		if in.members[key] = append(in.members[key], object); repeated {
			continue
		}
		in.names[resource] = append(in.names[resource], key.name)
		if object.Metadata.Namespace == "" {
			in.homeless = append(in.homeless, object)
		}
		if isWorkload(resource) {
			in.workloads = append(in.workloads, object)
		}
		if in.size++; object.isMarkedByItsDeployer() {
			in.voters++
		}
	}
	return in
}

// listings ignores the namespace that a manifest gives a cluster-scoped object, as the server does.
func (in *inventory) listings(ref cleanup.Ref) (found []member) {
	for _, listed := range in.members[kindAndName{kindOf(ref), ref.Name}] {
		if ref.Namespace == "" || ref.Namespace == cmp.Or(listed.Metadata.Namespace, in.namespace) {
			found = append(found, listed)
		}
	}
	return found
}

func (in *inventory) has(ref cleanup.Ref) bool { return len(in.listings(ref)) > 0 }

// takesDefault is true of an object that would be a member if the default namespace were its own.
func (in *inventory) takesDefault(ref cleanup.Ref) bool {
	return ref.Namespace != "" && slices.ContainsFunc(in.members[kindAndName{kindOf(ref), ref.Name}], func(listed member) bool {
		return listed.Metadata.Namespace == "" && !evidence.IsInEveryNamespace(listed.builtIn(), ref.Name)
	})
}

// only narrows a read to the members' names, if that takes few enough requests.
func (in *inventory) only(resource cleanup.Resource) (names cleanup.Names) {
	const fewEnoughToName = 100
	if len(in.names[resource]) <= fewEnoughToName {
		names = cleanup.Only(in.names[resource]...)
	}
	return names
}

func kindOf(ref cleanup.Ref) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

func byName(a, b cleanup.Item) int { return cmp.Compare(a.Ref().String(), b.Ref().String()) }
