package rules

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

// fieldRead is a field that a value in the file reads of some resources.
type fieldRead struct {
	field
	value     *string
	resources []cleanup.Resource
}

// read checks a field of the metadata, which all resources share, and leaves any other to [File.Check].
func (c compiler) read(value *string, resources []cleanup.Resource, f field) {
	switch {
	case f.inMetadata():
		if err := (definitions{}).confirm(&shape{goType: reflect.TypeFor[metav1.PartialObjectMetadata]()}, f); err != nil {
			c.at(value, "%v", err)
		}
	case slices.Contains(resources, recipes.HelmReleases):
		if err := (definitions{}).confirm(&shape{goType: reflect.TypeFor[recipes.Release]()}, f); err != nil {
			c.at(value, "in a release, %v", err)
		}
	case slices.Contains(resources, cleanup.AnyResource):
		c.at(value, `with the resource "*", only apiVersion, kind and metadata can be read: name the resources`)
	default:
		c.reads = append(c.reads, fieldRead{f, value, resources})
	}
}

// Check compares the rules with what a cluster serves: each resource must exist, unless its rule
// has ignoreMissing, and have every field that is read of it. Mistakes are reported as by [Parse].
// Any other error means that the cluster could not be asked.
func (f *File) Check(ctx context.Context, cluster *cleanup.Cluster) error {
	c := checker{&problems{source: f.source}, cluster, map[cleanup.Resource]schema.GroupVersionKind{}, map[schema.GroupVersion]definitions{}}
	for _, r := range f.rules {
		if err := cmp.Or(c.resources(ctx, r), c.fields(ctx, r)); err != nil {
			return fmt.Errorf("cannot check rule %q: %w", r.Name, err)
		}
	}
	return c.err()
}

type checker struct {
	*problems
	cluster *cleanup.Cluster
	served  map[cleanup.Resource]schema.GroupVersionKind
	fetched map[schema.GroupVersion]definitions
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
	for i, name := range r.Resources {
		if name != cleanup.AnyResource && name != recipes.HelmReleases {
			resolve(&r.Resources[i], r.IgnoreMissing)
		}
	}
	for i := range r.Unless {
		resolve(&r.Unless[i].Resource, r.IgnoreMissing)
	}
	for i, name := range r.ExceptResources {
		if mayBeGroup := strings.ContainsAny(string(name), "./") || scheme.Scheme.IsGroupRegistered(string(name)); !mayBeGroup {
			resolve(&r.ExceptResources[i], false)
		}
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
			} else if goType := scheme.Scheme.AllKnownTypes()[kind]; goType != nil && (definitions{}).confirm(&shape{goType: goType}, read.field) != nil {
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
		var document struct{ Components struct{ Schemas definitions } }
		text, err := c.cluster.OpenAPI(ctx, version)
		if err == nil {
			err = json.Unmarshal(text, &document)
		}
		if err != nil {
			return nil, err
		}
		c.fetched[version] = document.Components.Schemas
	}
	for _, root := range c.fetched[version] {
		if root != nil && slices.Contains(root.Kinds, kind) {
			return root, nil
		}
	}
	return nil, fmt.Errorf("the server publishes no schema for %s of %s", kind.Kind, version)
}
