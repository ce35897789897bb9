package cleanup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
)

// Read describes a read. A stage declares it in its [Needs] and hands it to the [Pass].
type Read struct {
	// Resource may be [AnyResource] in a declaration.
	Resource Resource
	// Names narrows the read, and the generated permission, to these objects.
	Names Names
	// Labels and Fields are selectors that the server applies to a list.
	Labels, Fields string
	// Whole reads spec and status as well as metadata.
	Whole bool

	// ClusterWide reads every namespace, whatever the scope. A cluster-scoped custom resource
	// needs it too, since that cannot be known without a cluster.
	ClusterWide bool
	// Namespace reads that one namespace, whatever the scope. With neither, the read covers the
	// scope's named namespaces, or all of them if the scope does.
	Namespace string
}

func (r Read) validate() error {
	if r.Resource != AnyResource {
		if _, err := r.Resource.parse(); err != nil {
			return err
		}
	}
	if r.Names.narrowed && len(r.Names.only) == 0 {
		return fmt.Errorf("the list of %s names is empty", r.Resource)
	}
	for _, name := range r.Names.only {
		if err := validateName(name); err != nil {
			return fmt.Errorf("%s: %w", r.Resource, err)
		}
	}
	if r.Labels != "" {
		if _, err := parseLabels(r.Labels); err != nil {
			return err
		}
	}
	if r.Fields != "" {
		if selector, err := fields.ParseSelector(r.Fields); err != nil || selector.Empty() {
			return fmt.Errorf("%q is not a field selector such as status.phase=Failed", r.Fields)
		}
	}
	if r.Namespace == "" {
		return nil
	}
	if r.ClusterWide {
		return fmt.Errorf("a read of %s is both cluster-wide and in one namespace", r.Resource)
	}
	return validateNamespace(r.Namespace)
}

// namespaces lists where the read goes. The empty name stands for the whole cluster.
func (r Read) namespaces(scope Scope, namespaced bool) []string {
	switch {
	case r.ClusterWide || !namespaced:
		return []string{""}
	case r.Namespace != "":
		return []string{r.Namespace}
	}
	return scope.namespaces()
}

// Names narrows a read to some objects. The zero Names does not narrow it.
type Names struct {
	only     []string
	narrowed bool
}

// Only is the objects with these names. A list that turns out empty is an error, not "all".
func Only(names ...string) Names { return Names{only: sortedSet(names), narrowed: true} }

func (n Names) include(name string) bool { return !n.narrowed || slices.Contains(n.only, name) }

// each lists the objects to read. The empty name stands for all.
func (n Names) each() []string {
	if !n.narrowed {
		return []string{""}
	}
	return n.only
}

func validateName(name string) error {
	if strings.TrimSpace(name) == "" || len(rest.IsValidPathSegmentName(name)) > 0 {
		return fmt.Errorf("%q is not an object's name", name)
	}
	return nil
}

func parseLabels(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("label selector %q: %w", text, err)
	}
	if selector.Empty() {
		return nil, errors.New("the label selector is empty, which would match everything")
	}
	return selector, nil
}
