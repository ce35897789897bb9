package cleanup

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Scope is where a pipeline may write. The zero Scope is invalid.
type Scope struct {
	reach    reach
	named    []string
	excluded []string
}

type reach int

const (
	nowhere reach = iota
	namedNamespaces
	allNamespaces
	wholeCluster
)

// In covers the objects inside the named namespaces, and nothing cluster-scoped.
func In(namespaces ...string) Scope { return Scope{reach: namedNamespaces}.Including(namespaces...) }

// AllNamespaces covers every namespaced object outside kube-system, kube-public and kube-node-lease.
func AllNamespaces() Scope { return Scope{reach: allNamespaces} }

// WholeCluster is [AllNamespaces] plus the cluster-scoped objects, Namespaces among them.
func WholeCluster() Scope { return Scope{reach: wholeCluster} }

// Including adds namespaces by name, which is the only way to cover a system namespace.
func (s Scope) Including(namespaces ...string) Scope {
	s.named = sortedSet(s.named, namespaces)
	return s
}

// Except leaves out the namespaces that match a glob: their contents and the Namespace objects.
// It always wins.
func (s Scope) Except(globs ...string) Scope {
	s.excluded = slices.Concat(s.excluded, globs)
	return s
}

func (s Scope) validate() error {
	if s.reach == nowhere {
		return errors.New("no scope: use In, AllNamespaces or WholeCluster")
	}
	if s.reach == namedNamespaces && len(s.named) == 0 {
		return errors.New("the scope names no namespace")
	}
	for _, namespace := range s.named {
		if err := validateNamespace(namespace); err != nil {
			return err
		}
	}
	for _, glob := range s.excluded {
		if err := validateGlob(glob); err != nil {
			return fmt.Errorf("excluded namespace: %w", err)
		}
		// An exclusion that can never match would silently widen the run.
		if strings.ContainsFunc(glob, func(r rune) bool { return !strings.ContainsRune(namespaceGlobCharacters, r) }) {
			return fmt.Errorf("excluded namespace %q can match no namespace: names have only lower-case letters, digits and '-'", glob)
		}
	}
	return nil
}

const namespaceGlobCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-*?[]^"

// namespaces lists where to read evidence, which exclusions do not narrow. The empty name stands for all.
func (s Scope) namespaces() []string {
	if s.reach != namedNamespaces {
		return []string{metav1.NamespaceAll}
	}
	return s.named
}

func (s Scope) covers(item Item) bool {
	switch {
	case item.resource.Namespaced:
		return s.coversNamespace(item.ref.Namespace)
	case item.resource.IsNamespace():
		return s.reach == wholeCluster && s.coversNamespace(item.ref.Name)
	default:
		return s.reach == wholeCluster
	}
}

func (s Scope) coversNamespace(namespace string) bool {
	if namespace == "" || s.excludes(namespace) {
		return false
	}
	return slices.Contains(s.named, namespace) || (s.reach != namedNamespaces && !slices.Contains(kubeapi.SystemNamespaces(), namespace))
}

func (s Scope) excludes(namespace string) bool {
	_, excluded := firstGlob(s.excluded, namespace)
	return excluded && namespace != ""
}

func validateNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a namespace name: use 1 to 63 lower-case letters, digits and inner '-'", name)
	}
	return nil
}

func validateGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" {
		return fmt.Errorf("%q is not a glob pattern", glob)
	}
	return nil
}

func firstGlob(globs []string, name string) (string, bool) {
	for _, glob := range globs {
		if matched, _ := path.Match(glob, name); matched {
			return glob, true
		}
	}
	return "", false
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
