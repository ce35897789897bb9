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
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/ttl"
)

// compiled is a rule with its stages.
type compiled struct {
	*rule
	predicate cleanup.Predicate
	deleter   cleanup.Deleter
	// reads are the fields that only a cluster's schemas can confirm.
	reads []fieldRead
}

type compiler struct {
	*problems
	*compiled
}

func compile(p *problems, r *rule) *compiled {
	c := compiler{p, &compiled{rule: r}}
	c.checkSelection()
	c.checkCombinations()
	c.checkReleaseKeys()
	conditions := c.conditions()
	if len(conditions) == 0 {
		c.at(r, "rule %q has no condition, and would match everything: add names, selector, when, olderThan, ttl, finished, keepNewest, orphaned or unless", r.Name)
	}
	if r.Namespaces != nil {
		conditions = slices.Insert(conditions, 0, inNamespaces(r.Namespaces))
	}
	if slices.Contains(r.Resources, cleanup.AnyResource) {
		conditions = slices.Insert(conditions, 0, namespacedOrAmong(r.Resources))
	}
	if !r.IncludeControlled && !r.ofReleases() {
		conditions = append(conditions, evidence.Unmanaged)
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
	refuse(c.IncludeBoundClaims && c.Orphaned == "", &c.IncludeBoundClaims, "includeBoundClaims needs orphaned")
	refuse(c.Finished != nil && *c.Finished == finished{}, &c.Finished, "finished needs a period for succeeded, failed or evicted")
	refuse(c.Orphaned != "" && c.selects(cleanup.PersistentVolumes), &c.Orphaned, "orphaned does not judge volumes: use orphan-scan")
	refuse(c.Finished != nil && everything, &c.Finished, `finished needs named resources, not "*"`)
	refuse(c.Finished != nil && c.Finished.Evicted > 0 && !c.selects(cleanup.Pods), &c.Finished, "only Pods are evicted")
	refuse(c.KeepNewest != nil && everything, &c.KeepNewest, `keepNewest needs named resources, not "*"`)
}

// conditions are in order of cost.
func (c compiler) conditions() (all []cleanup.Predicate) {
	// Only the objects that a rule is about fill the places of keepNewest.
	var about []cleanup.Predicate
	if c.Selector != "" {
		about = append(about, valid(c, &c.Selector, cleanup.Labels(c.Selector)))
	}
	if c.Names != nil {
		about = append(about, valid(c, &c.Names, cleanup.Name(c.Names...)))
	}
	all = slices.Clone(about)
	clock := c.clock()
	if c.OlderThan > 0 {
		all = append(all, ttl.After(c.OlderThan, clock))
	}
	if c.DeploymentTime != "" {
		valid(c, &c.DeploymentTime, cleanup.HasAnnotation(c.DeploymentTime))
		if c.OlderThan > 0 {
			all = append(all, deployedBefore(c.DeploymentTime, c.OlderThan))
		}
	}
	if c.When != "" {
		when := newCondition(c.expression(&c.When, objectVariable, c.Resources, yieldsBool))
		about, all = append(about, when), append(all, when)
	}
	if c.TTL != nil {
		marks := ttl.Marks{Dialects: c.TTL, IncludeControlled: true, IncludeGitOps: c.IncludeGitOps}
		valid(c, &c.TTL, marks)
		marks.Since, marks.DeploymentTime = clock, c.DeploymentTime
		all = append(all, marks)
	}
	if c.Finished != nil {
		all = append(all, c.finished())
	}
	if c.KeepNewest != nil {
		all = append(all, c.keepNewest(about, clock))
	}
	for i := range c.Unless {
		all = append(all, c.join(&c.Unless[i]))
	}
	if c.Orphaned != "" {
		all = append(all, c.orphaned())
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
		c.read(&c.Since.Field, c.Resources, field{steps: steps, dotted: true})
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

func (c compiler) action() cleanup.Deleter {
	a := c.Action
	if a == nil {
		return cleanup.Delete{Cascade: cleanup.Background}
	}
	var chosen []cleanup.Deleter
	if a.Delete != nil {
		cascade := c.choose(&a.Delete.Cascade, string(cleanup.Background), string(cleanup.Foreground), string(cleanup.Orphan))
		chosen = append(chosen, cleanup.Delete{Cascade: cleanup.Cascade(cascade)})
	}
	if a.Evict != nil {
		if slices.ContainsFunc(c.Resources, func(r cleanup.Resource) bool { return builtIn(r) != cleanup.Pods }) {
			c.at(&a.Evict, "only Pods can be evicted")
		}
		chosen = append(chosen, cleanup.Evict{})
	}
	if a.Scale != nil {
		chosen = append(chosen, cleanup.Scale{Replicas: *a.Scale})
	}
	if a.Label != nil {
		chosen = append(chosen, cleanup.Set{Labels: a.Label})
	}
	if s := a.Strip; s != nil {
		if s.Finalizers != nil && s.TerminatingFor == 0 {
			c.at(&s.Finalizers, "finalizers needs terminatingFor, so that their controllers get time to clean up")
		}
		chosen = append(chosen, cleanup.Strip{Labels: s.Labels, Annotations: s.Annotations, Finalizers: s.Finalizers, TerminatingFor: s.TerminatingFor})
	}
	if len(chosen) != 1 {
		c.at(&c.Action, "action takes exactly one of delete, evict, scale, label and strip")
		return nil
	}
	return valid(c, &c.Action, chosen[0])
}
