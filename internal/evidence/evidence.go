// Package evidence holds the lookups that the predicates of ttl and orphans share. Each keeps a
// small index, never the objects that it was built from.
package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Each hands every object of a read to visit, as a T. What came before an error proves nothing.
func Each[T cleanup.Object](ctx context.Context, pass *cleanup.Pass, read cleanup.Read, visit func(T)) error {
	for item, err := range pass.List(ctx, read) {
		if err != nil {
			return err
		}
		object, err := cleanup.As[T](item)
		if err != nil {
			return err
		}
		visit(object)
	}
	return nil
}

// IsAmong reports whether one of some names, or [cleanup.AnyResource], stands for a resource.
func IsAmong(pass *cleanup.Pass, resource cleanup.Resource, names []cleanup.Resource) bool {
	return slices.ContainsFunc(names, func(parsed cleanup.Resource) bool {
		if parsed == cleanup.AnyResource {
			return true
		}
		served, err := pass.Resolve(parsed)
		return err == nil && served.Resource == resource
	})
}

// Latest returns the latest of some times, or zero if there are none.
func Latest(times ...time.Time) (latest time.Time) {
	for _, at := range times {
		if at.After(latest) {
			latest = at
		}
	}
	return latest
}

// ValidatePath checks a path such as "status.finishedAt".
func ValidatePath(path string) error {
	for key := range strings.SplitSeq(strings.TrimPrefix(path, "."), ".") {
		if key == "" || strings.ContainsAny(key, "[]{}*$\\ ") {
			return fmt.Errorf("%q is not a field's path such as status.finishedAt", path)
		}
	}
	return nil
}

// Field returns the string at a dotted path, or "" if there is none. The last key may hold dots
// itself, as an annotation's does.
func Field(object *unstructured.Unstructured, path string) string {
	for content, path := object.Object, strings.TrimPrefix(path, "."); content != nil; {
		if value, found := content[path].(string); found {
			return value
		}
		var key string
		key, path, _ = strings.Cut(path, ".")
		content, _ = content[key].(map[string]any)
	}
	return ""
}

// AnnotatedTime returns the RFC 3339 time in an annotation, or zero if that is absent or empty.
func AnnotatedTime(object cleanup.Object, key string) (time.Time, error) {
	text := strings.TrimSpace(object.GetAnnotations()[key])
	at, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		return at, fmt.Errorf("annotation %s is not a time such as 2026-01-02T15:04:05Z", key)
	}
	return at, nil
}

// IsInEveryNamespace reports whether Kubernetes, OpenShift or Istio puts such an object into each namespace.
func IsInEveryNamespace(resource cleanup.Resource, name string) bool {
	switch resource {
	case cleanup.ServiceAccounts:
		return name == "default"
	case cleanup.ConfigMaps:
		return name == "kube-root-ca.crt" || name == "openshift-service-ca.crt" || name == "istio-ca-root-cert"
	case cleanup.RoleBindings:
		return name == "system:image-pullers" || OpenShiftAccountOf(resource, name) != ""
	}
	return false
}

// OpenShiftAccountOf names the ServiceAccount that OpenShift puts into each namespace beside this
// binding, or returns "". Without the binding, an account of that name is a user's.
func OpenShiftAccountOf(resource cleanup.Resource, name string) string {
	switch {
	case resource == cleanup.RoleBindings && name == "system:deployers":
		return "deployer"
	case resource == cleanup.RoleBindings && name == "system:image-builders":
		return "builder"
	}
	return ""
}

// AccountOf names a ServiceAccount, or the one that a token or one of OpenShift's pull Secrets was made for. Otherwise it returns "".
func AccountOf(item cleanup.Item) string {
	switch annotations := item.Object().GetAnnotations(); item.Resource() {
	case cleanup.ServiceAccounts:
		return item.Ref().Name
	case cleanup.Secrets:
		return cmp.Or(annotations[corev1.ServiceAccountNameKey], annotations["openshift.io/internal-registry-auth-token.service-account"])
	}
	return ""
}
