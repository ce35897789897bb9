package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Restored is the outcome of an object that was created again. A patch that was reversed is
// [cleanup.Patched], and an object that exists or is left out is [cleanup.Kept].
const Restored cleanup.Outcome = "restored"

// Restore brings back what a [Backup] saved. It never overwrites an object, and can be run again
// after it was killed. An object that a pipeline had matched gets a keep mark, so that the same
// pipeline does not take it again.
type Restore struct {
	// From holds the files, and File names the only one to read, if it is set.
	From fs.FS
	File string
	// Identities decrypt the Secrets.
	Identities []age.Identity

	// RunName is a run's name, or "latest". If it is empty, all runs are restored.
	RunName string
	// ClusterName chooses among the clusters of a backup that a [cleanup.Fleet] made.
	ClusterName string
	// Namespaces narrows the restore to these namespaces and their contents.
	Namespaces []string
	// Labels and Objects, each of them as KIND/NAME, narrow it to some objects, with what went with them.
	Labels  string
	Objects []string
}

// Plan reports what would be restored. It only reads.
func (r Restore) Plan(ctx context.Context, config *rest.Config) (*cleanup.Report, error) {
	return r.execute(ctx, config, true)
}

// Run restores. A damaged record or an object that fails is an error, and the rest goes on.
func (r Restore) Run(ctx context.Context, config *rest.Config) (*cleanup.Report, error) {
	return r.execute(ctx, config, false)
}

func (r Restore) execute(ctx context.Context, config *rest.Config, dryRun bool) (*cleanup.Report, error) {
	const parallel = 16
	report := &cleanup.Report{Counts: map[cleanup.Outcome]int{}, DryRun: dryRun}
	var chosen []*saved
	run, err := newRestorer(config, dryRun)
	if err == nil {
		chosen, run.byUID, report.Errors = r.load()
	} else {
		report.Errors = []error{err}
	}
	run.names = map[cleanup.Ref]bool{}
	for _, s := range chosen {
		run.names[nameKey(s.record)] = true
	}
	levels := inLevels(chosen, run.byUID)
	for _, step := range []func(context.Context, *saved) error{run.create, run.finish} {
		for _, level := range levels {
			workers.ForEach(parallel, slices.Values(level), func(s *saved) {
				if s.err == nil {
					s.err = step(ctx, s)
				}
			})
		}
	}

	var failed []*saved
	for _, s := range slices.Concat(levels...) {
		entry := cleanup.Entry{Ref: s.Ref, Outcome: s.outcome, Reason: strings.Join(s.notes, "; ")}
		if s.err != nil {
			entry.Outcome, entry.Reason, failed = cleanup.Failed, s.err.Error(), append(failed, s)
		} else if dryRun && s.outcome != cleanup.Kept {
			entry.Outcome = cleanup.Planned
		}
		report.Entries = append(report.Entries, entry)
		report.Counts[entry.Outcome]++
	}
	if len(failed) > 0 {
		report.Errors = append(report.Errors, fmt.Errorf("%s not restored, first %s: %w", phrase.Count(len(failed), "object"), failed[0].Ref, failed[0].err))
	}
	return report, report.Err()
}

func newRestorer(config *rest.Config, dryRun bool) (run restorer, err error) {
	if config == nil {
		return run, fmt.Errorf("%w: there is no config", cleanup.ErrInvalid)
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS = -1
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	resources, discoveryErr := discovery.NewDiscoveryClientForConfig(config)
	run.client, err = dynamic.NewForConfig(config)
	run.mapper, run.dryRun = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(resources)), dryRun
	return run, errors.Join(err, discoveryErr)
}

// inLevels orders objects so that each comes after its owners and after the kinds that it may
// need. Those of one level can be restored at once. A cycle of owners is cut somewhere.
func inLevels(chosen []*saved, byUID map[types.UID]*saved) (levels [][]*saved) {
	var place func(*saved)
	place = func(s *saved) {
		if s.level != 0 {
			return
		}
		s.level = -1
		level := rankOf(s.Resource)
		for _, reference := range s.owners() {
			if owner := byUID[reference.UID]; owner != nil && owner.chosen {
				place(owner)
				level = max(level, owner.level+1)
			}
		}
		s.level = level
	}
	byLevel := map[int][]*saved{}
	for _, s := range chosen {
		place(s)
		byLevel[s.level] = append(byLevel[s.level], s)
	}
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		slices.SortFunc(byLevel[level], func(a, b *saved) int { return strings.Compare(a.String(), b.String()) })
		levels = append(levels, byLevel[level])
	}
	return levels
}

// rankOf leaves room between the ranks for chains of owners. What admits or refuses others comes last.
func rankOf(resource cleanup.Resource) int {
	const apart = 1000
	first := []cleanup.Resource{
		cleanup.CustomResourceDefinitions, cleanup.Namespaces, "storageclasses.storage.k8s.io", "priorityclasses.scheduling.k8s.io",
		"runtimeclasses.node.k8s.io", cleanup.PersistentVolumes, cleanup.PersistentVolumeClaims, cleanup.ServiceAccounts, cleanup.ClusterRoles,
		cleanup.Roles, cleanup.ClusterRoleBindings, cleanup.RoleBindings, cleanup.Secrets, cleanup.ConfigMaps, cleanup.Services,
	}
	switch i := slices.Index(first, resource); {
	case i >= 0:
		return (i + 1) * apart
	case resource == "resourcequotas" || resource == "limitranges" || resource == "apiservices.apiregistration.k8s.io" ||
		strings.HasSuffix(string(resource), ".admissionregistration.k8s.io"):
		return (len(first) + 2) * apart
	}
	return (len(first) + 1) * apart
}
