package cli

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
)

// serveFlags are those of a program that keeps running.
type serveFlags struct {
	every                     time.Duration
	listen                    string
	elect                     bool
	leaseName, leaseNamespace string
}

func (s *serveFlags) declare(flags *pflag.FlagSet, p Program) {
	s.every = time.Hour
	flags.Var(durationValue{&s.every}, "every", "the time between full runs, for which --max-deletions holds")
	flags.StringVar(&s.listen, "listen", "", "serve /healthz, /readyz, /metrics and, to loopback clients, a page at this `address`, such as :8080")
	flags.BoolVar(&s.elect, "leader-elect", false, "act only while holding a Lease, so that several replicas can run")
	flags.StringVar(&s.leaseName, "leader-elect-name", p.objectName(), "the Lease's `name`; each set of rules needs its own")
	flags.StringVar(&s.leaseNamespace, "leader-elect-namespace", "", "the Lease's `namespace` (default: the first of -n, or else that of the Pod or the context)")
}

func (s *serveFlags) validate(f *commonFlags) error {
	if i := slices.IndexFunc(f.given, func(given setting) bool { return slices.Contains([]string{"plan", "now", "wait"}, given.name) }); i >= 0 {
		return Usagef("--%s is for a single run", f.given[i].name)
	}
	if _, _, err := net.SplitHostPort(s.listen); err != nil && s.listen != "" {
		return Usagef("--listen %q: use HOST:PORT or :PORT", s.listen)
	}
	switch {
	case s.every < time.Second:
		return Usagef("--every must be at least 1s")
	case len(f.contextNames()) > 1:
		return Usagef("give one --context: a server works on one cluster")
	case f.gave("output") && f.format != formatJSON:
		return Usagef("--output %s: a server prints no report, and logs in JSON; --listen serves its page", f.format)
	case !s.elect && (f.gave("leader-elect-name") || f.gave("leader-elect-namespace")):
		return Usagef("the Lease's name and namespace go with --leader-elect")
	case len(validation.IsDNS1123Subdomain(s.leaseName))+len(validation.IsDNS1123Label(cmp.Or(s.leaseNamespace, "default"))) > 0:
		return Usagef("the Lease %s/%s: use lower-case letters, digits and inner '-'", s.leaseNamespace, s.leaseName)
	}
	if s.leaseNamespace = cmp.Or(s.leaseNamespace, f.manifest.spec.Namespace); s.leaseNamespace == "" && len(f.namespaces) > 0 && !f.allNamespaces {
		s.leaseNamespace = f.namespaces[0]
	}
	return nil
}

// permissions are those of the rules under a watch, and of the Lease.
func (s *serveFlags) permissions(group cleanup.Group, dryRun bool) (cleanup.Permissions, error) {
	var schedule cleanup.Schedule
	if err := schedule.Set(group); err != nil {
		return cleanup.Permissions{}, err
	}
	permissions, err := cleanup.Watch{Schedule: &schedule}.Permissions()
	if dryRun {
		permissions = permissions.ReadOnly()
	}
	if namespace := cmp.Or(s.leaseNamespace, "default"); err == nil && s.elect {
		leases := rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}}
		create, hold := leases, leases // a creation cannot be limited to a name
		create.Verbs, hold.Verbs, hold.ResourceNames = []string{"create"}, []string{"get", "update"}, []string{s.leaseName}
		permissions.Namespaces[namespace] = append(permissions.Namespaces[namespace], create, hold)
	}
	return permissions, err
}
