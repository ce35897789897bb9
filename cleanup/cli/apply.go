package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// apply puts the common flags into a task, so that no program can forget one.
func (f *commonFlags) apply(task cleanup.Task, p Program, observer cleanup.Observer) (cleanup.Task, error) {
	if task == nil {
		return nil, errors.New("the program built no task")
	}
	// Validated first, since wrapping a stage that is missing would blur the error.
	if err := task.Validate(); err != nil {
		return nil, err
	}
	task, err := f.applyNotices(task, p.objectName())
	if err != nil {
		return nil, err
	}
	if f.backups.folder != "" {
		task = task.Wrap(f.backups.backup.Wrap)
	}
	if f.gave("namespace") && !p.ClusterWide {
		task = task.Wrap(f.confine)
	}
	task = task.Wrap(f.applyToPipeline).Wrap(func(pipeline cleanup.Pipeline) cleanup.Pipeline {
		pipeline.Name = cmp.Or(pipeline.Name, p.objectName())
		return pipeline
	})
	_, hasSteps := task.(cleanup.Sequence)
	if !hasSteps {
		task = task.Wrap(f.applyWaitAndRehearsal)
	} else if f.dryRun == dryRunServer {
		return nil, Usagef("--dry-run=server cannot rehearse steps that depend on each other: use --dry-run")
	}

	whole := func(limit *cleanup.Limit, observers *[]cleanup.Observer) {
		if *observers = append(slices.Clone(*observers), observer); f.gave("max-deletions") {
			*limit = cleanup.AtMost(f.maxDeletions)
		}
	}
	switch task := task.(type) {
	case cleanup.Pipeline:
		whole(&task.Limit, &task.Observers)
		return task, task.Validate()
	case cleanup.Sequence:
		whole(&task.Limit, &task.Observers)
		return task, task.Validate()
	case cleanup.Group:
		whole(&task.Limit, &task.Observers)
		return task, task.Validate()
	}
	return nil, fmt.Errorf("the program built a %T, not a cleanup.Pipeline, Sequence or Group", task)
}

func (f *commonFlags) applyWaitAndRehearsal(p cleanup.Pipeline) cleanup.Pipeline {
	if f.wait {
		p.Wait = f.timeout.Duration
	}
	if f.dryRun == dryRunServer {
		p.Deleter = cleanup.ServerDryRun(p.Deleter)
	}
	return p
}

func (f *commonFlags) applyToPipeline(p cleanup.Pipeline) cleanup.Pipeline {
	p.Scope = p.Scope.Except(f.excluded...)
	if len(f.selectors) > 0 {
		p.Predicate = cleanup.All(cleanup.Labels(strings.Join(f.selectors, ",")), p.Predicate)
	}
	if f.guard {
		p.Predicate = cleanup.All(p.Predicate, cleanup.CascadeGuard())
	} else if f.gave("guard-cascade") {
		p.SkipCascadeGuard = true
	}
	if f.workers > 0 {
		p.Workers = f.workers
	}
	if f.review.clock != nil {
		p.Clock = f.review.clock
	}
	p.Approved, p.OwnerKey = cmp.Or(f.review.plan, p.Approved), cmp.Or(f.notices.ownerKey, p.OwnerKey)
	p.IgnoreAPIGroups = slices.Clone(p.IgnoreAPIGroups)
	for _, group := range f.ignoredGroups {
		p.IgnoreAPIGroups = append(p.IgnoreAPIGroups, bareGroup(group))
	}
	p.IgnoreMissing, p.Preview = p.IgnoreMissing || f.ignoreMissing, p.Preview || f.tree
	return p
}

// bareGroup also takes GROUP/VERSION, as errors name a group, and VERSION.GROUP, as its APIService is named.
func bareGroup(text string) string {
	text = strings.ToLower(text)
	if group, version, _ := strings.Cut(text, "/"); kubeapi.IsVersion(version) {
		return group
	}
	if version, group, _ := strings.Cut(text, "."); kubeapi.IsVersion(version) {
		return group
	}
	return text
}

// confine holds a pipeline to -n, also in a program that has ignored Options.Scope.
func (f *commonFlags) confine(p cleanup.Pipeline) cleanup.Pipeline {
	if reflect.DeepEqual(p.Scope, cleanup.In(f.namespaces...)) {
		return p
	}
	inside, outside := cleanup.Match(""), cleanup.Skip("outside the namespaces that were given")
	p.Predicate = cleanup.All(cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if !slices.Contains(f.namespaces, item.Ref().Namespace) {
			return outside
		}
		return inside
	}), p.Predicate)
	return p
}
