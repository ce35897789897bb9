package orphans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

// Unreferenced matches the ConfigMaps, Secrets, PersistentVolumeClaims and ServiceAccounts that no
// object in the API refers to. Any other resource is Unknown, as is everything if one source of
// references cannot be read. Objects that have an owner, and those that Kubernetes or Helm needs,
// are kept.
//
// A finding is graded [cleanup.Proven] if something shows that the object was left behind, and else
// [cleanup.Unreferenced]. An object that a program may read by a name or label of its own, or that
// only something unused refers to, is kept as a [cleanup.Doubt], with a [cleanup.Rank].
//
// Built-in kinds are read field by field. Names are also looked for in containers' arguments and
// variables, in ConfigMaps' data and in custom resources. That takes the permission to list every
// resource in the cluster; Secrets are listed as metadata only.
//
// Unreferenced does not prove unused: a program can read an object without leaving a sign, and a
// reference can be made after the sources were read. Combine it with a minimum age.
type Unreferenced struct {
	// Sources add the references that no mention shows, such as a name that an operator derives.
	Sources []Source
	// IncludeBoundClaims does not count a volume's reference to its claim. Without it, no claim
	// that holds data matches, but an unused one gets an entry. With it, deleting a match destroys the data, unless the volume's
	// reclaim policy is Retain.
	IncludeBoundClaims bool
	// MinGrade is the weakest grade that matches: [cleanup.Proven] if empty, or [cleanup.Unreferenced].
	// An unreferenced object that does not match is kept, with an entry.
	MinGrade cleanup.Grade
	// TrustNamespace is for a tenant, who may not list the rest of the cluster: see [cleanup.ErrHidden].
	// It accepts what may be listed in an object's own namespace as the whole evidence. Without it,
	// all of a tenant's findings are doubtful.
	TrustNamespace bool
}

// Source tells [Unreferenced] what the objects of one resource refer to.
type Source struct {
	// Resource is listed across the cluster, with spec and status.
	Resource cleanup.Resource
	// References returns what one object uses. An error makes every verdict Unknown.
	References func(cleanup.Item) ([]Reference, error)
}

// Reference names an object that is in use.
type Reference struct {
	// Resource is one of the four that [Unreferenced] judges, given as a constant such as [cleanup.Secrets].
	Resource cleanup.Resource
	// Namespace is the user's own if empty, and for a cluster-scoped user every namespace.
	Namespace string
	Name      string
}

// Needs implements [cleanup.Stage].
func (u Unreferenced) Needs() (cleanup.Needs, error) {
	if err := validateMinGrade(u.MinGrade); err != nil {
		return cleanup.Needs{}, err
	}
	needs := cleanup.Needs{
		Lists: []cleanup.Read{{Resource: cleanup.AnyResource, ClusterWide: true}},
		Whole: []cleanup.Resource{cleanup.PersistentVolumeClaims},
	}
	for _, source := range u.Sources {
		if source.Resource == "" || source.Resource == cleanup.AnyResource || source.References == nil {
			return cleanup.Needs{}, errors.New("a source of references needs one named resource and a function")
		}
		needs.Lists = append(needs.Lists, source.read())
	}
	return needs, nil
}

func validateMinGrade(grade cleanup.Grade) error {
	if !slices.Contains([]cleanup.Grade{"", cleanup.Proven, cleanup.Unreferenced}, grade) {
		return fmt.Errorf("the minimum grade is %q, but only proven and unreferenced objects can match", grade)
	}
	return nil
}

type referencesKey struct{ namespace string }

// indexFor returns the index of the cluster, or for a tenant that of the item's namespace.
func indexFor(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) (*references.Index, error) {
	of := func(namespace string) (*references.Index, error) {
		return cleanup.Evidence(ctx, pass, referencesKey{namespace}, func(ctx context.Context) (*references.Index, error) {
			return references.Gather(ctx, pass, namespace)
		})
	}
	index, err := of("")
	if errors.Is(err, cleanup.ErrHidden) {
		return of(item.Ref().Namespace)
	}
	return index, err
}

// Judge implements [cleanup.Predicate].
func (u Unreferenced) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	object := item.Object()
	switch why := references.Vital(item); {
	case !slices.Contains(references.Targets(), item.Resource()):
		return cleanup.Unknown("is a %s, whose users cannot be found", item.Ref().Kind)
	case why != "":
		return cleanup.Keep("%s", why)
	case len(object.GetOwnerReferences()) > 0:
		return cleanup.Keep("is owned by %s %s", object.GetOwnerReferences()[0].Kind, object.GetOwnerReferences()[0].Name)
	case object.GetCreationTimestamp().After(pass.Now()):
		return cleanup.KeepUntil(object.GetCreationTimestamp().Add(time.Second), "is newer than this scan")
	}

	index, err := indexFor(ctx, pass, item)
	if err != nil {
		return cleanup.Unknown("cannot read everything that could refer to it: %v", err)
	}
	if why := index.Use(item); why != "" {
		return cleanup.Keep("%s", why)
	}
	for i := range u.Sources {
		source := &u.Sources[i] // its address is the key, since a function cannot be one
		added, err := cleanup.Evidence(ctx, pass, source, func(ctx context.Context) (*references.Index, error) { return source.gather(ctx, pass) })
		if err != nil {
			return cleanup.Unknown("cannot read the references of %s: %v", source.Resource, err)
		}
		if why := added.Use(item); why != "" {
			return cleanup.Keep("%s", why)
		}
	}

	if !index.Lists(item) {
		return cleanup.KeepUntil(pass.Now().Add(time.Second), "is newer than this scan")
	}
	return u.grade(ctx, pass, item, index)
}

// grade judges an object that is not known to be in use.
func (u Unreferenced) grade(ctx context.Context, pass *cleanup.Pass, item cleanup.Item, index *references.Index) cleanup.Verdict {
	found := index.Assess(item)
	if doubt := cmp.Or(found.Doubt, index.Unseen(u.TrustNamespace)); doubt != (references.Doubt{}) {
		rank, why := index.Rank(item, found)
		if why != "" {
			doubt.Reason += "; likely litter, since " + why
		}
		return cleanup.Doubt(doubt.Reader, "%s", doubt.Reason).WithRank(rank)
	}
	grade, reason := cleanup.Unreferenced, "nothing refers to it in "+index.Coverage()
	if found.Sign != "" {
		reason = found.Sign + ", and nothing refers to it"
	}
	if found.Proven {
		grade = cleanup.Proven
	}
	switch volume, err := volumeOf(ctx, pass, item); {
	case errors.Is(err, cleanup.ErrHidden) && u.TrustNamespace: // the claim itself names no volume
	case err != nil:
		return cleanup.Unknown("cannot tell whether it has a volume: %v", err)
	case volume != "" && !u.IncludeBoundClaims:
		return cleanup.Keep("is bound to %s, though nothing else refers to it", volume).WithGrade(grade)
	case volume != "":
		reason += "; it holds the data of " + volume
	}
	return atLeast(u.MinGrade, cleanup.Match("%s", reason).WithGrade(grade))
}

func (s *Source) read() cleanup.Read {
	return cleanup.Read{Resource: s.Resource, Whole: true, ClusterWide: true}
}

func (s *Source) gather(ctx context.Context, pass *cleanup.Pass) (*references.Index, error) {
	index := references.NewIndex()
	for item, err := range pass.List(ctx, s.read()) {
		if err != nil {
			return nil, err
		}
		found, err := s.References(item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item.Ref(), err)
		}
		user := index.User(item.Ref())
		for _, reference := range found {
			if !slices.Contains(references.Targets(), reference.Resource) { // a misspelling must not lose a reference
				return nil, fmt.Errorf("%s refers to %q, which is none of %s", item.Ref(), reference.Resource, references.Targets())
			}
			user.UsesIn(reference.Resource, reference.Namespace, reference.Name)
		}
	}
	return index, nil
}
