package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"

	"github.com/google/cel-go/common/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

// fieldRead is a field that a value in the file reads of some resources.
type fieldRead struct {
	field
	subject
	value *string
}

// read checks a field of the metadata, which all resources share, and leaves any other to [File.Check].
func (c compiler) read(value *string, of subject, f field) {
	convert := map[types.Kind]string{types.TimestampKind: "timestamp", types.DurationKind: "duration"}[f.against.Kind()]
	switch {
	case convert != "": // CEL would find the two unequal, or fail for each object
		c.at(value, "%s is text, and cannot be compared with a %s: write %[2]s(…) around it", spell(f.steps), convert)
	case f.inMetadata():
		if err := confirmGo(reflect.TypeFor[metav1.PartialObjectMetadata](), f); err != nil {
			c.at(value, "%v", err)
		}
	case slices.Contains(of.resources, recipes.HelmReleases):
		if err := confirmGo(reflect.TypeFor[recipes.Release](), f); err != nil {
			c.at(value, "in a release, %v", err)
		}
	case slices.Contains(of.resources, cleanup.AnyResource):
		c.at(value, `with the resource "*", only apiVersion, kind and metadata can be read: name the resources`)
	default:
		c.reads = append(c.reads, fieldRead{f, of, value})
	}
}

// required lists the resources that a rule selects or joins by name.
func (r *rule) required() (names []*cleanup.Resource) {
	for i, name := range r.Resources {
		if name != cleanup.AnyResource && name != recipes.HelmReleases {
			names = append(names, &r.Resources[i])
		}
	}
	for _, others := range [][]other{r.Unless, r.OnlyIf} {
		for i := range others {
			names = append(names, &others[i].Resource)
		}
	}
	return names
}

// excepted lists the exceptResources that cannot be API groups.
func (r *rule) excepted() (names []*cleanup.Resource) {
	for i, name := range r.ExceptResources {
		if mayBeGroup := strings.ContainsAny(string(name), "./") || scheme.Scheme.IsGroupRegistered(string(name)); !mayBeGroup {
			names = append(names, &r.ExceptResources[i])
		}
	}
	return names
}

// Check compares the rules with what a cluster serves: each resource must exist, unless its rule
// has ignoreMissing, and have every field that is read of it. Mistakes are reported as by [Parse].
// Any other error means that the cluster could not be asked.
func (f *File) Check(ctx context.Context, cluster *cleanup.Cluster) error {
	return f.check(ctx, cluster, false)
}

// CheckServed is [File.Check] for a program that outlives custom resources: one that the cluster lacks for now is no mistake.
func (f *File) CheckServed(ctx context.Context, cluster *cleanup.Cluster) error {
	return f.check(ctx, cluster, true)
}

func (f *File) check(ctx context.Context, cluster *cleanup.Cluster, kindsMayCome bool) error {
	c := checker{&problems{}, cluster, kindsMayCome, map[cleanup.Resource]schema.GroupVersionKind{}, map[schema.GroupVersion]definitions{}}
	for _, r := range f.rules {
		c.source = r.origin
		if err := cmp.Or(c.resources(ctx, r), c.fields(ctx, r)); err != nil {
			return fmt.Errorf("cannot check rule %q: %w", r.Name, err)
		}
	}
	return c.err()
}

type checker struct {
	*problems
	cluster      *cleanup.Cluster
	kindsMayCome bool
	served       map[cleanup.Resource]schema.GroupVersionKind
	fetched      map[schema.GroupVersion]definitions
}

func (c checker) resources(ctx context.Context, r *compiled) (failure error) {
	resolve := func(name *cleanup.Resource, optional bool) {
		// A name without a group that is not served is likelier a typo than an absent add-on's.
		optional = optional && strings.Contains(string(*name), ".")
		switch found, err := c.cluster.Resolve(ctx, *name); {
		case err == nil:
			c.served[*name] = found.Kind
		case errors.Is(err, cleanup.ErrNotServed) && optional:
		case errors.Is(err, cleanup.ErrNotServed) || errors.Is(err, cleanup.ErrInvalid):
			c.at(name, "%v", err)
		default:
			failure = err
		}
	}
	for _, name := range r.required() {
		_, group, _ := strings.Cut(string(*name), ".")
		resolve(name, r.IgnoreMissing || (c.kindsMayCome && !kubeapi.IsBuiltIn(group)))
	}
	for _, name := range r.excepted() {
		resolve(name, false)
	}
	return failure
}

func (c checker) fields(ctx context.Context, r *compiled) error {
	for _, read := range r.reads {
		for _, resource := range read.resources {
			kind, isServed := c.served[resource]
			if !isServed {
				continue
			}
			root, err := c.schemaOf(ctx, kind)
			if err != nil {
				return err
			}
			if err := c.fetched[kind.GroupVersion()].confirm(root, read.field); err != nil {
				c.at(read.value, "in a %s, %v", kind.Kind, err)
			} else if goType := scheme.Scheme.AllKnownTypes()[kind]; goType != nil && confirmGo(goType, read.field) != nil {
				// Such an object is decoded into its Go type, so the field would always seem absent.
				c.at(read.value, "in a %s, %s is newer than this release of kubesweep, which cannot read it", kind.Kind, spell(read.steps))
			}
		}
	}
	return nil
}

func (c checker) schemaOf(ctx context.Context, kind schema.GroupVersionKind) (*shape, error) {
	version := kind.GroupVersion()
	if c.fetched[version] == nil {
		found, err := parseDefinitions(c.cluster.OpenAPI(ctx, version))
		if err != nil {
			return nil, err
		}
		c.fetched[version] = found
	}
	if root := c.fetched[version].rootOf(kind); root != nil {
		return root, nil
	}
	return nil, fmt.Errorf("the server publishes no schema for %s of %s", kind.Kind, version)
}
