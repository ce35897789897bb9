// Package command defines orphan-scan, for its own binary and for kubesweep.
package command

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

type settings struct {
	checks   []string
	minAge   time.Duration
	minGrade string
	scan     orphans.Scan
}

// New returns the command, for one run.
func New() cli.Program {
	s := &settings{checks: []string{defaultChecks}, minAge: 24 * time.Hour}
	return cli.Program{
		Name: "orphan-scan", Summary: "Reports objects whose owners are gone or that nothing refers to. Unreferenced does not prove unused.",
		Examples: []string{
			"-n shop # Report",
			"-n shop --check configmaps --min-age 30d --delete # Delete the ConfigMaps that are proven orphans",
		},
		Confirm: cli.Switch{Flag: "delete", Usage: "delete what is found, and not only report it"},
		Flags: func(flags *flag.FlagSet) {
			flags.Var(cli.List(&s.checks), "check", "what to look for: "+strings.Join(checkNames(), ", ")+", by any name that kubectl takes; "+
				"default is owners, configmaps, secrets, pvcs and serviceaccounts")
			flags.Var(cli.Duration(&s.minAge), "min-age", "leave objects alone until they are this old; 0 takes any age")
			flags.StringVar(&s.minGrade, "min-grade", string(cleanup.Proven), "the weakest `grade` to act on: proven or unreferenced")
			flags.BoolVar(&s.scan.IncludeBoundClaims, "include-bound-claims", false, "let claims that have a volume match; deleting one can destroy its data")
			flags.BoolVar(&s.scan.IncludeVolumes, "include-volumes", false, "let PersistentVolumes match, although they hold data")
			flags.Func("helm-history", "let a Helm release's revisions match, but for this `number` of the newest", s.setHelmHistory)
			flags.BoolVar(&s.scan.TrustNamespace, "trust-namespace", false, "if you may not list the whole cluster, accept what you may list in the namespace as all the evidence")
		},
		Build: s.build, Print: s.print,
	}
}

func (s *settings) setHelmHistory(text string) (err error) {
	if s.scan.HelmHistory, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || s.scan.HelmHistory < 1 {
		return errors.New("give a number of at least 1, since the newest revision always stays")
	}
	return nil
}

func (s *settings) build(options cli.Options) (cleanup.Task, error) {
	switch s.scan.MinGrade = cleanup.Grade(strings.ToLower(strings.TrimSpace(s.minGrade))); s.scan.MinGrade {
	case cleanup.Proven, cleanup.Unreferenced:
	case cleanup.Doubtful:
		return nil, errors.New("--min-grade doubtful: a doubtful object is never deleted; choose proven or unreferenced, and list the doubtful with --show-doubtful")
	default:
		return nil, fmt.Errorf("--min-grade %q: choose proven or unreferenced", s.minGrade)
	}
	s.scan.Grace = s.minAge
	checks, selected, err := ChooseChecks(s.checks, len(options.Namespaces) == 0)
	switch {
	case err != nil:
		return nil, err
	case s.scan.HelmHistory > 0 && !slices.ContainsFunc(checks, func(c orphans.Check) bool { return c.Name == helm }):
		return nil, errors.New("--helm-history needs --check helm or all")
	case s.scan.IncludeVolumes && !slices.Contains(selected, cleanup.PersistentVolumes):
		return nil, errors.New("--include-volumes needs -A, and --check pv or all")
	}

	kinds := cleanup.Kinds{Resources: selected, Labels: options.Labels}
	predicate := s.scan.Predicate(checks...)
	if s.minAge > 0 {
		predicate = cleanup.All(cleanup.OlderThan(s.minAge), predicate)
	}
	return cleanup.Pipeline{
		Scope: options.Scope, Selector: kinds, Predicate: predicate, Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}, nil
}
