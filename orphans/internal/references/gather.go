package references

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// source reads the spec and status of one resource's objects. Without one, only metadata is fetched.
type source func(User, cleanup.Item) error

func typed[T cleanup.Object](walk func(User, T)) source {
	return func(u User, item cleanup.Item) error {
		object, err := cleanup.As[T](item)
		if err == nil {
			walk(u, object)
		}
		return err
	}
}

// Gather lists every resource across the cluster, since an object of any kind can have an owner and
// a name can be given from any namespace. The pass must allow that. With a namespace, it lists only
// what a tenant may there.
func Gather(ctx context.Context, pass *cleanup.Pass, namespace string) (*Index, error) {
	resources, err := pass.Discover(ctx)
	if err != nil {
		return nil, err
	}
	x, parameters := NewIndex(), &policyParameters{kinds: map[policyName]cleanup.Resource{}}
	x.view.namespace = namespace
	sources := builtInSources(parameters)
	if err := x.read(ctx, pass, Targets(), sources); err != nil {
		return nil, err
	}
	if x.inventory.finish(); x.inventory.postponedBytes >= maxPostponedBytes {
		if err := x.rereadAnnotations(ctx, pass); err != nil {
			return nil, err
		}
	}

	var sought, dependent, others []cleanup.Resource
	for _, resource := range resources {
		if !resource.Stored || (x.isPartial() && !resource.Namespaced) {
			continue
		}
		if resource.BuiltIn {
			x.builtInKinds++
		} else {
			x.customKinds++
			x.releases.served[resource.Kind.GroupKind()], sources[resource.Resource] = !x.isPartial(), typed(User.customResource)
		}
		switch {
		case isSought(resource.Resource):
			sought = append(sought, resource.Resource)
		case hasTargets(resource.Resource):
			dependent = append(dependent, resource.Resource)
		case !slices.Contains(Targets(), resource.Resource):
			others = append(others, resource.Resource)
		}
	}
	if err := x.read(ctx, pass, slices.Concat(sought, dependent), sources); err != nil {
		return nil, err
	}

	// The ConfigMaps' data is often the largest read, so it runs beside all the others.
	var searched []searchedConfigMap
	var searchErr error
	var searching sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer searching.Wait()
	defer cancel()
	searching.Go(func() { searched, searchErr = x.inventory.searchConfigMaps(ctx, pass, &x.view) })
	if err := x.readSecretTypes(ctx, pass); err != nil {
		return nil, err
	}
	if err := x.read(ctx, pass, others, sources); err != nil {
		return nil, err
	}
	if searching.Wait(); searchErr != nil {
		return nil, searchErr
	}
	x.addConfigMapData(searched)

	parameters.resolve()
	x.followSpecs()
	x.resolveAccess()
	x.followControllers()
	x.resolveIngresses()
	x.followTargets()
	x.findCurrentGenerations()
	return x, nil
}

func (x *Index) read(ctx context.Context, pass *cleanup.Pass, resources []cleanup.Resource, sources map[cleanup.Resource]source) error {
	var reads []cleanup.Read
	for _, resource := range resources {
		reads = append(reads, cleanup.Read{Resource: resource, Whole: sources[resource] != nil})
	}
	for item, err := range x.view.listAhead(ctx, pass, reads) {
		if errors.Is(err, cleanup.ErrNotServed) && x.inventory.complete {
			continue // a kind whose CRD was deleted a moment ago has no objects left
		} else if err != nil {
			return err
		}
		u, walk := x.add(item), sources[item.Resource()]
		if walk == nil {
			continue
		}
		if err := walk(u, item); err != nil {
			return fmt.Errorf("%s: %w", item.Ref(), err)
		}
	}
	return nil
}

// add records an object's metadata, and returns the User for the rest of it.
func (x *Index) add(item cleanup.Item) User {
	u := x.User(item.Ref())
	u.owned, u.labels = len(item.Object().GetOwnerReferences()) > 0, item.Object().GetLabels()
	if u.owned {
		u.owner = item.Object().GetOwnerReferences()[0].Name
	}
	u.owners(item)
	x.noteLeftover(item)
	if !x.inventory.complete {
		u.held = &x.inventory.add(item).held
	} else if item.Resource() == Ingresses {
		u = u.holding()
	}
	u.metadata(item)
	return u
}

// owners is firm whatever the user is, since deleting an owner deletes it too.
func (u User) owners(item cleanup.Item) {
	for _, owner := range item.Object().GetOwnerReferences() {
		if target("", owner.Kind) != "" {
			u.add(reference{key: key{owns, "", place{"", string(owner.UID)}}})
		} else if owner.Kind == "Namespace" {
			u.names("", owner.Name)
		}
	}
}

func (u User) metadata(item cleanup.Item) {
	annotations := item.Object().GetAnnotations()
	switch item.Resource() {
	case cleanup.Secrets:
		u.uses(cleanup.ServiceAccounts, annotations[corev1.ServiceAccountNameKey])
	case cleanup.Namespaces:
		u.joinsMesh(u.ref.Name, item.Object())
	case cleanup.Services:
		u.index.services[placeOf(item)] = true
		u.index.programs.addName(u)
	}
	u.index.releases.add(u, item)
	if inventory := &u.index.inventory; inventory.complete || inventory.postponedBytes < maxPostponedBytes {
		u.annotations(annotations)
	}
}

// rereadAnnotations is for targets whose annotations were too large to keep until all names were known.
func (x *Index) rereadAnnotations(ctx context.Context, pass *cleanup.Pass) error {
	for _, resource := range Targets() {
		for item, err := range x.view.list(ctx, pass, cleanup.Read{Resource: resource}) {
			if err != nil {
				return err
			}
			u := x.User(item.Ref())
			if listed := x.inventory.find(resource, placeOf(item)); listed != nil {
				u.held = &listed.held
			}
			u.annotations(item.Object().GetAnnotations())
		}
	}
	return nil
}

// readSecretTypes has the server tell the types apart, so that no Secret's content is fetched.
func (x *Index) readSecretTypes(ctx context.Context, pass *cleanup.Pass) error {
	each := func(fields string, visit func(place)) error {
		for secret, err := range x.view.list(ctx, pass, cleanup.Read{Resource: cleanup.Secrets, Fields: fields}) {
			if err != nil {
				return err
			}
			visit(placeOf(secret))
		}
		return nil
	}
	vital := []string{string(corev1.SecretTypeServiceAccountToken), string(corev1.SecretTypeBootstrapToken), "helm.sh/release.v1"}
	for _, name := range vital {
		if err := each("type="+name, func(at place) { x.firm[key{isOfType, cleanup.Secrets, at}] = &name }); err != nil {
			return err
		}
	}
	generic := []string{
		"", string(corev1.SecretTypeOpaque), string(corev1.SecretTypeTLS), string(corev1.SecretTypeDockerConfigJson),
		string(corev1.SecretTypeDockercfg), string(corev1.SecretTypeBasicAuth), string(corev1.SecretTypeSSHAuth),
	}
	return each("type!="+strings.Join(slices.Concat(vital, generic), ",type!="), func(at place) {
		if secret := x.inventory.find(cleanup.Secrets, at); secret != nil {
			secret.specialType = true
		}
	})
}
