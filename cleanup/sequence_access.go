package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// PermissionError lists all that a task needs and may not do. It is an [ErrRefused].
type PermissionError struct {
	Missing Permissions
	summary string
}

// Error names what is missing, then gives it as RBAC YAML on further lines.
func (e *PermissionError) Error() string {
	roles, err := e.Missing.YAML("kubesweep-missing")
	if err != nil {
		roles = err.Error()
	}
	return fmt.Sprintf("%v: not allowed to %s. These roles hold what is missing:\n%s", ErrRefused, e.summary, roles)
}

// Unwrap returns [ErrRefused].
func (e *PermissionError) Unwrap() error { return ErrRefused }

// Review asks the server for each of the permissions. Its error is a [PermissionError] if some are missing.
func (p Permissions) Review(ctx context.Context, cluster *Cluster) error {
	needed := &access{record: newRecorder(ctx, origin{}, true, nil)}
	add := func(namespace string, rules []rbacv1.PolicyRule) {
		for _, rule := range rules {
			names := Names{rule.ResourceNames, len(rule.ResourceNames) > 0}
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						for _, name := range names.each() {
							needed.grants = append(needed.grants, grant{verb, schema.GroupResource{Group: group, Resource: resource}, namespace, name})
						}
					}
				}
			}
		}
	}
	add("", p.Cluster)
	for namespace, rules := range p.Namespaces {
		add(namespace, rules)
	}
	if err := reviewAccess(ctx, cluster, needed); err != nil || len(needed.record.warnings) == 0 {
		return err
	}
	return errors.New(needed.record.warnings[0])
}

// access is what a sequence must be allowed to do, and where to warn if that cannot be checked.
type access struct {
	grants grants
	// selected also has what the Selectors may yield.
	selected grants
	record   *recorder
}

// reviewAccess refuses only on a denial. A review passes through admission, so a dead webhook can
// leave it unanswered, and the sequence may be there to remove that very webhook.
func reviewAccess(ctx context.Context, cluster *Cluster, needed *access) error {
	var mu sync.Mutex
	var missing grants
	var unanswered []error
	var answered bool
	workers.ForEach(workers.ParallelKinds, slices.Values(needed.grants), func(g grant) {
		mu.Lock()
		hopeless := !answered && len(unanswered) >= workers.ParallelKinds // each may take a webhook's whole timeout
		mu.Unlock()
		if hopeless {
			return
		}
		resource, subresource, _ := strings.Cut(g.resource.Resource, "/")
		wanted := authorizationv1.ResourceAttributes{Verb: g.verb, Group: g.resource.Group, Resource: resource, Subresource: subresource, Namespace: g.namespace, Name: g.name}
		allowed, err := cluster.api.Allowed(ctx, wanted)
		if err == nil && !allowed && g.verb == verbGet && needed.selected.allow(grant{verbSelect, g.resource, g.namespace, g.name}) { // see lookUpOne
			wanted.Verb = verbList
			allowed, err = cluster.api.Allowed(ctx, wanted)
		}
		mu.Lock()
		defer mu.Unlock()
		if answered = answered || err == nil; err != nil {
			unanswered = append(unanswered, err)
		} else if !allowed {
			missing = append(missing, g)
		}
	})
	if len(unanswered) > 0 {
		if ctx.Err() != nil {
			return unanswered[0]
		}
		needed.record.warn("some permissions were not checked beforehand: " + unanswered[0].Error())
	}
	if len(missing) == 0 {
		return nil
	}
	var actions []string
	for _, g := range missing.minimal() {
		actions = appendNew(actions, g.verb+" "+g.resource.String())
	}
	return &PermissionError{Missing: missing.permissions(), summary: phrase.Some(actions)}
}
