package orphans

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/orphans/internal/references"
)

// Check is one way in which objects are left behind.
type Check struct {
	// Name is the resource's plural, or "owners" or "helm".
	Name string
	// Resource is [cleanup.AnyResource] for the check whether the owners are gone.
	Resource cleanup.Resource
	// HoldsData is true if it matches only with a setting of its own.
	HoldsData bool
	// Usual is true of the checks that suit a first scan.
	Usual         bool
	ClusterScoped bool

	// leftover judges by the object's purpose. It is nil where the references to it decide.
	leftover func(inquiry, context.Context) cleanup.Verdict
}

// Checks lists all that this package can find.
func Checks() []Check {
	checks := []Check{{Name: "owners", Resource: cleanup.AnyResource, Usual: true}}
	for _, resource := range references.Targets() {
		checks = append(checks, Check{Resource: resource, Usual: true})
	}
	checks = append(checks, leftoverChecks...)
	for i, check := range checks {
		if check.Name == "" {
			checks[i].Name, _, _ = strings.Cut(string(check.Resource), ".")
		}
	}
	return checks
}

var leftoverChecks = []Check{
	{Resource: cleanup.RoleBindings, leftover: dangling{targets: bindingTargets, handled: true}.check()},
	{Resource: cleanup.Roles, leftover: inquiry.role},
	{Resource: cleanup.Services, leftover: inquiry.service},
	{Resource: references.Ingresses, leftover: dangling{targets: ingressTargets, handled: true}.check()},
	{Resource: references.Autoscalers, leftover: dangling{targets: scaleTarget}.check()},
	{Resource: references.DisruptionBudgets, leftover: inquiry.budget},
	{Name: "helm", Resource: cleanup.Secrets, HoldsData: true, leftover: inquiry.helmRevision},
	{Resource: cleanup.ClusterRoleBindings, ClusterScoped: true, leftover: dangling{targets: bindingTargets, handled: true}.check()},
	{Resource: references.APIServices, ClusterScoped: true, leftover: inquiry.apiService},
	{Resource: cleanup.PersistentVolumes, ClusterScoped: true, HoldsData: true, leftover: inquiry.volume},
	{Resource: cleanup.Namespaces, ClusterScoped: true, leftover: inquiry.namespace},
	{Resource: references.MutatingWebhooks, ClusterScoped: true, leftover: dangling{targets: backendTargets}.check()},
	{Resource: references.ValidatingWebhooks, ClusterScoped: true, leftover: dangling{targets: backendTargets}.check()},
}

// Scan has the settings of [Unreferenced] and [Leftover], for a predicate that picks the checks of each object's kind.
type Scan struct {
	MinGrade                                           cleanup.Grade
	Grace                                              time.Duration
	HelmHistory                                        int
	TrustNamespace, IncludeBoundClaims, IncludeVolumes bool
}

// Predicate matches an object if one of the checks does. One that none of them is for is Unknown.
func (s Scan) Predicate(checks ...Check) cleanup.Predicate {
	unreferenced := Unreferenced{MinGrade: s.MinGrade, TrustNamespace: s.TrustNamespace, IncludeBoundClaims: s.IncludeBoundClaims}
	leftover := Leftover{MinGrade: s.MinGrade, TrustNamespace: s.TrustNamespace, Grace: s.Grace, IncludeVolumes: s.IncludeVolumes, HelmHistory: s.HelmHistory}
	byOwners := slices.ContainsFunc(checks, func(check Check) bool { return check.Resource == cleanup.AnyResource })
	own := map[cleanup.Resource][]cleanup.Predicate{}
	for _, check := range checks {
		switch {
		case check.Resource == cleanup.AnyResource:
			own[check.Resource] = nil
		case check.leftover == nil:
			own[check.Resource] = append(own[check.Resource], unreferenced)
		default:
			own[check.Resource] = append(own[check.Resource], leftover)
		}
	}
	byResource := cleanup.ByResource{}
	for resource, predicates := range own {
		switch {
		case byOwners && resource == cleanup.PersistentVolumeClaims && s.IncludeBoundClaims:
			predicates = append(predicates, OwnersGoneDespiteData(cleanup.AnyResource))
		case byOwners:
			predicates = append(predicates, OwnersGone(cleanup.AnyResource))
		}
		byResource[resource] = cleanup.Any(predicates...)
	}
	return orRetained{byResource}
}
