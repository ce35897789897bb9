package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/rules/internal/window"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

// compiled is a rule with its stages.
type compiled struct {
	*rule
	origin    source
	schedule  window.Schedule
	predicate cleanup.Predicate
	deleter   cleanup.Deleter
	// reads are the fields that only a cluster's schemas can confirm.
	reads []fieldRead
}

type compiler struct {
	*problems
	*compiled
}

func compile(p *problems, r *rule, ofFile window.Schedule) *compiled {
	c := compiler{p, &compiled{rule: r, origin: p.source, schedule: p.schedule(ofFile, r.During, r.NotDuring)}}
	c.checkSelection()
	c.checkCombinations()
	c.checkReleaseKeys()
	conditions := c.conditions()
	if len(conditions) == 0 {
		c.at(r, "rule %q has no condition, and would match everything: add names, selector, namespaceSelector, when, olderThan, ttl, finished, keepNewest, orphaned, unless or onlyIf", r.Name)
	}
	if r.Namespaces != nil {
		conditions = slices.Insert(conditions, 0, cleanup.Named("namespaces", inNamespaces(r.Namespaces)))
	}
	if slices.Contains(r.Resources, cleanup.AnyResource) {
		conditions = slices.Insert(conditions, 0, cleanup.Named("resources", namespacedOrAmong(r.Resources)))
	}
	if !r.IncludeControlled && !r.ofReleases() {
		conditions = append(conditions, cleanup.Named("includeControlled", evidence.Unmanaged))
	}
	if fields := c.unconfirmedFields(); fields != nil {
		conditions = append(conditions, cleanup.Named("mayBeAbsent", fields))
	}
	c.predicate, c.deleter = cleanup.All(conditions...), c.action()
	return c.compiled
}

// valid reports a stage's mistake at the value that it was made of.
func valid[S cleanup.Stage](c compiler, value any, stage S) S {
	if _, err := stage.Needs(); err != nil {
		c.at(value, "%v", err)
	}
	return stage
}

// choose reads one of some words, in any case.
func (c compiler) choose(word *string, choices ...string) string {
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, *word) })
	if i < 0 && *word != "" {
		c.at(word, "unknown value %.64q: %s", *word, suggest(*word, choices))
	}
	return choices[max(i, 0)]
}

var namespaceGlob = regexp.MustCompile(`^[a-z0-9*?\[\]^-]+$`)

func (c compiler) checkSelection() {
	if len(validation.IsDNS1123Label(c.Name)) > 0 {
		c.at(c.rule, "a rule needs a name of 1 to 63 lower-case letters, digits and inner '-', not %.64q", c.Name)
	}
	if c.Resources == nil {
		c.at(c.rule, "rule %q names no resources", c.Name)
	} else {
		valid(c, &c.Resources, cleanup.Kinds{Resources: c.Resources})
		valid(c, &c.ExceptResources, cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}, Except: c.ExceptResources})
	}
	for _, globs := range [][]string{c.Namespaces, c.ExceptNamespaces} {
		for i, glob := range globs {
			if _, err := path.Match(glob, ""); err != nil || !namespaceGlob.MatchString(glob) {
				c.at(&globs[i], "%.64q is neither a namespace nor a glob such as team-*", glob)
			}
		}
	}
}

func (c compiler) refuse(wrong bool, value any, why string) {
	if wrong {
		c.at(value, "%s", why)
	}
}

// checkCombinations refuses the keys that would have no effect, or an unsafe one.
func (c compiler) checkCombinations() {
	refuse := c.refuse
	const tooSoon = " needs olderThan, since objects that belong together are created one after the other"
	ageless, everything := c.OlderThan == 0, slices.Contains(c.Resources, cleanup.AnyResource)
	refuse(c.Unless != nil && ageless, &c.Unless, "unless"+tooSoon)
	refuse(c.Orphaned != "" && ageless, &c.Orphaned, "orphaned"+tooSoon)
	refuse(c.Since != nil && ageless && c.TTL == nil && c.KeepNewest == nil, &c.Since, "since needs olderThan, ttl or keepNewest")
	refuse(c.Since != nil && *c.Since == since{}, &c.Since, "since needs a condition or a field")
	refuse(c.DeploymentTime != "" && ageless && c.TTL == nil, &c.DeploymentTime, "deploymentTime needs olderThan or ttl")
	refuse(c.IncludeGitOps && !c.ofReleases() && c.Finished == nil && c.TTL == nil && c.KeepNewest == nil, &c.IncludeGitOps, "includeGitOps needs finished, ttl or keepNewest")
	refuse(c.WarnAhead && c.Warn == 0, &c.WarnAhead, "warnAhead needs the period of warn")
	refuse(c.IncludeBoundClaims && c.Orphaned == "", &c.IncludeBoundClaims, "includeBoundClaims needs orphaned")
	refuse(c.Finished != nil && *c.Finished == finished{}, &c.Finished, "finished needs a period for succeeded, failed or evicted")
	refuse(c.Orphaned != "" && c.selects(cleanup.PersistentVolumes), &c.Orphaned, "orphaned does not judge volumes: use orphan-scan")
	refuse(c.Finished != nil && everything, &c.Finished, `finished needs named resources, not "*"`)
	refuse(c.Finished != nil && c.Finished.Evicted > 0 && !c.selects(cleanup.Pods), &c.Finished, "only Pods are evicted")
	refuse(c.KeepNewest != nil && everything, &c.KeepNewest, `keepNewest needs named resources, not "*"`)
}

// conditions are in order of cost.
func (c compiler) conditions() (all []cleanup.Predicate) {
	add := func(key string, condition cleanup.Predicate) { all = append(all, cleanup.Named(key, condition)) }
	if c.Selector != "" {
		add("selector", valid(c, &c.Selector, cleanup.Labels(c.Selector)))
	}
	if c.Names != nil {
		add("names", valid(c, &c.Names, cleanup.Name(c.Names...)))
	}
	// Only the objects that a rule is about fill the places of keepNewest.
	about, clock := slices.Clone(all), c.clock()
	if c.NamespaceSelector != "" {
		add("namespaceSelector", c.namespaceSelector())
	}
	if c.OlderThan > 0 {
		add("olderThan", ttl.After(c.OlderThan, clock))
	}
	if c.DeploymentTime != "" {
		valid(c, &c.DeploymentTime, cleanup.HasAnnotation(c.DeploymentTime))
		if c.OlderThan > 0 {
			add("deploymentTime", deployedBefore(c.DeploymentTime, c.OlderThan))
		}
	}
	if c.When != "" {
		when := newCondition(c.expression(&c.When, c.judged(), yieldsBool))
		about = append(about, when)
		add("when", when)
	}
	if c.TTL != nil {
		marks := ttl.Marks{Dialects: c.TTL, IncludeControlled: true, IncludeGitOps: c.IncludeGitOps}
		valid(c, &c.TTL, marks)
		marks.Since, marks.DeploymentTime = clock, c.DeploymentTime
		add("ttl", marks)
	}
	if c.Finished != nil {
		add("finished", c.finished())
	}
	if c.KeepNewest != nil {
		add("keepNewest", c.keepNewest(about, clock))
	}
	for i := range c.OnlyIf {
		add("onlyIf", c.join(&c.OnlyIf[i], true))
	}
	for i := range c.Unless {
		add("unless", c.join(&c.Unless[i], false))
	}
	if c.Orphaned != "" {
		add("orphaned", c.orphaned())
	}
	return all
}

func (c compiler) clock() (clock ttl.Since) {
	if c.Since == nil {
		return clock
	}
	clock = ttl.Since{Condition: c.Since.Condition, Field: c.Since.Field}
	if c.Since.Status != "" {
		clock.Status = metav1.ConditionStatus(c.choose(&c.Since.Status, "True", "False", "Unknown"))
	}
	if valid(c, &c.Since, ttl.After(time.Second, clock)); clock.Field != "" {
		steps := strings.Split(strings.TrimPrefix(clock.Field, "."), ".")
		c.read(&c.Since.Field, c.judged(), field{steps: steps, dotted: true})
	}
	return clock
}

// builtIn returns the full name of a built-in resource, as in [cleanup.Jobs]. Other names stay.
func builtIn(resource cleanup.Resource) cleanup.Resource {
	if name, err := kubeapi.ParseName(string(resource)); err == nil {
		if known, err := kubeapi.Guess(name); err == nil {
			return cleanup.Resource(known.String())
		}
	}
	return resource
}

func (r *rule) selects(resource cleanup.Resource) bool {
	return slices.ContainsFunc(r.Resources, func(named cleanup.Resource) bool { return builtIn(named) == resource })
}

func (c compiler) orphaned() cleanup.Predicate {
	grade := cleanup.Grade(c.choose(&c.Orphaned, string(cleanup.Proven), string(cleanup.Unreferenced)))
	// Volumes and Helm's history hold data, and so are only found by orphan-scan's own flags.
	checks := slices.DeleteFunc(orphans.Checks(), func(check orphans.Check) bool {
		return check.Resource != cleanup.AnyResource && (check.HoldsData || !c.selects(check.Resource))
	})
	return orphans.Scan{MinGrade: grade, Grace: c.OlderThan, IncludeBoundClaims: c.IncludeBoundClaims}.Predicate(checks...)
}
