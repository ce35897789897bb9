package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
)

const (
	// defaultWorkers is where more stop paying, and only slow other clients; see docs/performance.md.
	defaultWorkers = 64
	// savingWorkers keep about as many writes in flight, since some of them wait for their wave or the disk.
	savingWorkers = 96
	maxWorkers    = 1024
)

func (p Pipeline) limit() Limit { return p.Limit }

func (p Pipeline) lookAhead(ctx context.Context, cluster *Cluster) *Report {
	if !p.Limit.set {
		return newReport(true)
	}
	return sweep{Pipeline: p.unobserved(), cluster: cluster, dryRun: true}.run(ctx)
}

func (p Pipeline) unobserved() Pipeline {
	p.Observers, p.Preview = nil, false
	return p
}

// Pipeline selects objects, judges each, and acts on those that match. The first four fields are
// required. It logs to the context's logr.Logger, with kept objects at V(1).
type Pipeline struct {
	Scope     Scope
	Selector  Selector
	Predicate Predicate
	Deleter   Deleter

	// Name says in a backup's history who took an object, which a restore then holds from that name.
	// A [Rule] has its own. If empty, it is the program's file name.
	Name string
	// Limit refuses a run that would write more objects, before its first write.
	Limit Limit
	// Wait is how long to wait for terminating objects to go, and for those that are [NotYet] due.
	// The context's deadline bounds it too. Zero does not wait.
	Wait time.Duration
	// Workers is how many objects are judged and written at once: up to 1,024. Zero is 64, or 96 with a [Saver].
	Workers int
	// IgnoreMissing makes a selected resource that the cluster does not serve a warning, not an error.
	IgnoreMissing bool
	// MustDecide fails a run whose every candidate is Unknown, not counting what a predicate [Skip]s.
	MustDecide bool
	// IgnoreAPIGroups names API groups, or "*.PARENT" for several, that the run does without while
	// they are down. Their objects then count neither as dependants nor as users of others. The
	// metrics groups store nothing, and are always ignored.
	IgnoreAPIGroups []string
	// Override gets past protections, for a tool that cleans up its own children.
	Override Override
	// SkipCascadeGuard lets a write take along dependants that have a keep mark or are in an excluded
	// namespace. Otherwise the object is protected for their sake: see docs/cascades.md.
	SkipCascadeGuard bool
	// Cache, if set, holds evidence, as [FromStore] does: all that the predicates list of its resources.
	// An object that is kept by that evidence costs no request. Any other is judged again, by the server's.
	Cache Selector
	// Window, if set, says when the pipeline may next act: at the time that it is given, at a later
	// one, or with the zero time never. Until then matches are kept, and their warnings stand.
	Window func(now time.Time) (opens time.Time)
	// Approved, if set, is an earlier plan. Only the objects that it planned are acted on, by UID, and only
	// if they still match. Whatever has changed since gets an entry, and a new match stops a [Sequence].
	Approved *Report
	// OwnerKey is the label or annotation that names an object's owner, on the object or else on its Namespace.
	OwnerKey string
	// Preview makes Plan fill in each planned entry's Dependants. It needs to list every kind.
	Preview bool
	// Observers follow the run.
	Observers []Observer
	// Clock tells predicates the time. It is the real clock if nil. See [Pass.Now].
	Clock clock.PassiveClock
}

// Permissions implements [Task].
func (p Pipeline) Permissions() (Permissions, error) {
	granted, err := p.grants()
	if err != nil {
		return Permissions{}, err
	}
	return granted.permissions(), nil
}

func (p Pipeline) grants() (grants, error) {
	needs, err := p.needs()
	if err != nil {
		return nil, err
	}
	return p.grantsFor(needs)
}

func (p Pipeline) grantsFor(needs Needs) (grants, error) {
	declared, err := needs.grants(p.Scope, Read.guess)
	required, useful := needs.dependantGrants(p.Scope, !p.SkipCascadeGuard)
	all := slices.Concat(declared, required, useful)
	if len(needs.Savers) > 0 && slices.ContainsFunc(all, func(g grant) bool { return g.namespace == "" }) { // for the cluster's Origin
		all = append(all, grant{verbGet, schema.GroupResource{Resource: string(Namespaces)}, "", metav1.NamespaceSystem})
	}
	if p.OwnerKey != "" { // a Role can allow the reading of its own Namespace
		for _, namespace := range p.Scope.namespaces() {
			all = append(all, grant{verbGet, schema.GroupResource{Resource: string(Namespaces)}, namespace, ""})
		}
	}
	return all, err
}

// Wrap implements [Task].
func (p Pipeline) Wrap(wrap func(Pipeline) Pipeline) Task { return wrap(p) }

// Validate implements [Task].
func (p Pipeline) Validate() error {
	_, err := p.needs()
	return err
}

// Plan reports what matches now. It only reads, and calls no Deleter.
func (p Pipeline) Plan(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, p, cluster, p.Observers, sweep{Pipeline: p, cluster: cluster, dryRun: true}.run(ctx))
}

// Run acts on what matches, as it is found. With a [Limit] it plans first.
//
// Any failed read or write makes the error non-nil, and the rest goes on. Cancelling the context
// stops new writes; those in flight get two seconds to report.
func (p Pipeline) Run(ctx context.Context, cluster *Cluster) (*Report, error) {
	return finish(ctx, p, cluster, p.Observers, sweep{Pipeline: p, cluster: cluster}.run(ctx))
}

// Apply acts on the objects that are in the plan, by UID, and that still match in a fresh pass.
// Entries may be removed from the plan first.
func (p Pipeline) Apply(ctx context.Context, cluster *Cluster, plan *Report) (*Report, error) {
	if plan == nil {
		return finish(ctx, p, cluster, p.Observers, failedReport(false, invalid(errors.New("there is no plan to apply"))))
	}
	return finish(ctx, p, cluster, p.Observers, sweep{Pipeline: p, cluster: cluster, plan: plan}.run(ctx))
}

func (p Pipeline) needs() (Needs, error) {
	var problem error
	switch {
	case p.Selector == nil:
		problem = errors.New("the pipeline has no Selector")
	case p.Predicate == nil:
		problem = errors.New("the pipeline has no Predicate: use Everything() to match all")
	case p.Deleter == nil:
		problem = errors.New("the pipeline has no Deleter")
	case p.Wait < 0:
		problem = fmt.Errorf("the wait %s is negative", p.Wait)
	case p.Workers < 0 || p.Workers > maxWorkers:
		problem = fmt.Errorf("%d workers: choose 1 to %d", p.Workers, maxWorkers)
	case slices.Contains(p.Observers, nil):
		problem = errors.New("an observer is nil")
	}
	for _, group := range p.IgnoreAPIGroups {
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(group, "*."))) > 0 {
			problem = cmp.Or(problem, fmt.Errorf("cannot ignore %q: name an API group, such as metrics.example.com", group))
		}
	}
	if p.OwnerKey != "" {
		problem = cmp.Or(problem, validateKey(p.OwnerKey))
	}
	if err := cmp.Or(p.Scope.validate(), problem, p.Override.validate(), p.Limit.validate()); err != nil {
		return Needs{}, invalid(err)
	}

	needs, err := NeedsOf[Stage](p.Selector, p.Predicate, p.Deleter)
	if err == nil && needs.Applies != nil {
		var applies Needs
		applies, err = needs.Applies.Needs()
		needs = needs.And(applies)
	}
	if err != nil {
		return Needs{}, invalid(err)
	}
	if err := p.checkCombination(needs); err != nil {
		return Needs{}, invalid(err)
	}
	needs.ownPatches, needs.strict = p.Override.Parent != nil, needs.strict || p.Preview
	if p.Preview || (len(needs.Savers) > 0 && (needs.cascade() != "" || needs.RemovesFinalizers)) {
		needs.Lists = append(needs.Lists, Read{Resource: AnyResource})
	}
	return needs, invalid(needs.validate())
}

// checkCombination finds stages that are each valid, and do not go together.
func (p Pipeline) checkCombination(needs Needs) (err error) {
	switch {
	case !needs.writes() && !needs.Acts && !needs.waits:
		err = errors.New("the Deleter neither deletes, patches nor acts, by its Needs")
	case needs.waits && (needs.writes() || needs.Acts || needs.Warn != nil):
		err = errors.New("an Await stands alone: give the other Deleters a step of their own")
	case needs.Warn != nil && slices.ContainsFunc(needs.Selects, func(read Read) bool { return read.Labels != "" }):
		err = errors.New("a pipeline that warns must see the objects that stop matching: move its label selector into the Predicate")
	case needs.byUID && (!restsOnIdentity(p.Predicate) || needs.Warn != nil || len(needs.Savers) > 0 || needs.Patches ||
		slices.ContainsFunc(needs.Selects, func(read Read) bool { return read.Labels+read.Fields != "" })):
		err = errors.New("a Delete ByUID must rest on what cannot change: select without labels and fields, judge by Everything, Name, Is or OlderThan, and neither patch, warn nor back up")
	case p.Cache != nil:
		_, err = p.Cache.Needs()
	}
	return err
}

func (p Pipeline) openPass(ctx context.Context, cluster *Cluster, needs Needs, record *recorder, namesChecked bool, shared *passState) (*Pass, error) {
	pass, err := openPass(ctx, cluster, passSettings{
		scope: p.Override.widen(p.Scope), needs: needs, clock: p.clock(), problems: record, runBegan: record.started,
		ignoredGroups: p.IgnoreAPIGroups, ignoreMissing: p.IgnoreMissing, namesChecked: namesChecked,
		override: p.Override, shared: shared, unguarded: p.SkipCascadeGuard, previews: p.Preview && record.dryRun,
	})
	if err != nil {
		return nil, err
	}
	if !onlyLists(p.Selector) {
		pass.undeclaredSelection = p.Selector
	}
	return pass, invalid(checkSelector(pass, p.Selector))
}

func (p Pipeline) clock() clock.PassiveClock {
	if p.Clock == nil {
		return clock.RealClock{}
	}
	return p.Clock
}
