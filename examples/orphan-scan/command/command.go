// Package command defines orphan-scan, for its own binary and for kubesweep.
package command

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

type settings struct {
	checks       []string
	minAge       time.Duration
	minGrade     string
	unreferenced orphans.Unreferenced
}

// New returns the command, for one run.
func New() cli.Program {
	s := &settings{checks: []string{"owners", "configmaps", "secrets", "pvcs", "serviceaccounts"}, minAge: 24 * time.Hour}
	return cli.Program{
		Name: "orphan-scan", Summary: "Reports objects whose owners are gone or that nothing refers to. Unreferenced does not prove unused.",
		Confirm: cli.Switch{Flag: "delete", Usage: "delete what is found, and not only report it"},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.List(&s.checks), "check", "what to look for")
			flags.Var(cli.Duration(&s.minAge), "min-age", "leave objects alone until they are this old; 0 takes any age")
			flags.StringVar(&s.minGrade, "min-grade", string(cleanup.Unreferenced), "the weakest `grade` to act on: proven or unreferenced")
			flags.BoolVar(&s.unreferenced.IncludeBoundClaims, "include-bound-claims", false, "also find claims that have a volume; deleting one can destroy its data")
		},
		Build: s.build,
	}
}

func (s *settings) build(options cli.Options) (cleanup.Task, error) {
	switch s.unreferenced.MinGrade = cleanup.Grade(strings.ToLower(strings.TrimSpace(s.minGrade))); s.unreferenced.MinGrade {
	case cleanup.Proven, cleanup.Unreferenced:
	case cleanup.Doubtful:
		return nil, errors.New("--min-grade doubtful: a doubtful object is never deleted; choose proven or unreferenced, and list the doubtful with --show-doubtful")
	default:
		return nil, fmt.Errorf("--min-grade %q: choose proven or unreferenced", s.minGrade)
	}
	resources := map[string]cleanup.Resource{
		"owners": cleanup.AnyResource, "configmaps": cleanup.ConfigMaps, "secrets": cleanup.Secrets,
		"pvcs": cleanup.PersistentVolumeClaims, "serviceaccounts": cleanup.ServiceAccounts,
	}
	kinds, rules := cleanup.Kinds{Labels: options.Labels}, cleanup.ByResource{}
	for _, check := range s.checks {
		resource, known := resources[check]
		ownersGone := orphans.OwnersGone(cleanup.AnyResource)
		if check == "pvcs" && !s.unreferenced.IncludeBoundClaims { // no other check selects claims
			ownersGone = cleanup.All(ownersGone, orphans.NoVolume())
		}
		switch {
		case !known:
			return nil, fmt.Errorf("--check %q: choose from owners, configmaps, secrets, pvcs and serviceaccounts", check)
		case check == "owners":
			rules[resource] = ownersGone
		case slices.Contains(s.checks, "owners"):
			rules[resource] = cleanup.Any(s.unreferenced, ownersGone)
		default:
			rules[resource] = s.unreferenced
		}
		kinds.Resources = append(kinds.Resources, resource)
	}
	var predicate cleanup.Predicate = rules
	if s.minAge > 0 {
		predicate = cleanup.All(cleanup.OlderThan(s.minAge), rules)
	}
	return cleanup.Pipeline{Scope: options.Scope, Selector: kinds, Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background}}, nil
}
