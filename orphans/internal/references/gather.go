package references

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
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
// a name can be given from any namespace. The pass must allow that.
func Gather(ctx context.Context, pass *cleanup.Pass) (*Index, error) {
	resources, err := pass.Discover(ctx)
	if err != nil {
		return nil, err
	}
	x, parameters := NewIndex(), &policyParameters{kinds: map[policyName]cleanup.Resource{}}
	sources := builtInSources(parameters)
	for _, resource := range Targets() {
		if err := x.read(ctx, pass, resource, sources[resource]); err != nil {
			return nil, err
		}
	}
	x.inventory.finish()
	if err := x.readSecretTypes(ctx, pass); err != nil {
		return nil, err
	}
	for _, resource := range resources {
		// What cannot be deleted is not stored but computed, as metrics are. Events refer without using.
		if !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "delete") || (resource.BuiltIn && resource.Kind.Kind == "Event") {
			continue
		}
		walk := sources[resource.Resource]
		if resource.BuiltIn {
			x.builtInKinds++
		} else {
			x.customKinds++
			x.releases.served[resource.Kind.GroupKind()], walk = true, typed(User.customResource)
		}
		if resource.Resource == cleanup.ConfigMaps {
			walk = typed(User.configMap) // a second list, now that the names to look for are known
		} else if slices.Contains(Targets(), resource.Resource) {
			continue
		}
		// A kind whose CRD was deleted a moment ago has no objects left.
		if err := x.read(ctx, pass, resource.Resource, walk); err != nil && !errors.Is(err, cleanup.ErrNotServed) {
			return nil, err
		}
	}
	parameters.resolve()
	x.resolveAccess()
	x.resolveIngresses()
	x.followTargets()
	x.findCurrentGenerations()
	return x, nil
}

func (x *Index) read(ctx context.Context, pass *cleanup.Pass, resource cleanup.Resource, walk source) error {
	isTarget := slices.Contains(Targets(), resource)
	for item, err := range pass.List(ctx, cleanup.Read{Resource: resource, Whole: walk != nil, ClusterWide: true}) {
		if err != nil {
			return err
		}
		u := x.User(item.Ref())
		u.owned, u.labels = len(item.Object().GetOwnerReferences()) > 0, item.Object().GetLabels()
		u.owners(item)
		if isTarget && !x.inventory.complete {
			x.inventory.add(item)
		}
		listed := x.inventory.find(resource, placeOf(item))
		if listed != nil {
			u.held = &listed.held
		} else if resource == ingresses {
			u = u.holding()
		}
		if listed == nil || !x.inventory.complete {
			u.metadata(item)
		}
		if walk == nil {
			continue
		}
		if err := walk(u, item); err != nil {
			return fmt.Errorf("%s: %w", item.Ref(), err)
		}
	}
	return nil
}

// owners is firm whatever the user is, since deleting an owner deletes it too.
func (u User) owners(item cleanup.Item) {
	for _, owner := range item.Object().GetOwnerReferences() {
		if target("", owner.Kind) != "" {
			u.add(reference{key: key{owns, "", place{"", string(owner.UID)}}})
		}
	}
}

func (u User) metadata(item cleanup.Item) {
	annotations := item.Object().GetAnnotations()
	switch item.Resource() {
	case cleanup.Secrets:
		u.uses(cleanup.ServiceAccounts, annotations[corev1.ServiceAccountNameKey])
	case cleanup.Services:
		u.index.services[placeOf(item)] = true
		u.index.programs.addName(u)
	}
	u.index.releases.add(u, item)
	u.annotations(annotations)
}

// readSecretTypes has the server tell the types apart, so that no Secret's content is fetched.
func (x *Index) readSecretTypes(ctx context.Context, pass *cleanup.Pass) error {
	each := func(fields string, visit func(place)) error {
		return evidence.Each(ctx, pass, cleanup.Read{Resource: cleanup.Secrets, Fields: fields, ClusterWide: true}, func(secret cleanup.Object) {
			visit(place{secret.GetNamespace(), secret.GetName()})
		})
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
