package ttl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Marks matches the objects whose TTL labels and annotations have all expired. An object without
// any is kept. The verdict is Unknown if a value is malformed, or if a key is used as a label where
// its tool reads an annotation, or the reverse.
//
// With the zero Since it reads metadata only.
type Marks struct {
	// Dialects are the tools whose labels and annotations are read. Nil stands for [Kubesweep] alone.
	Dialects []Dialect
	// Since says when a TTL starts to count.
	Since Since
	// DeploymentTime is an annotation in which a deployment records its time, in RFC 3339. A TTL
	// counts from then if that is later. A value that is no such time is Unknown.
	DeploymentTime string

	// IncludeControlled also matches what [cleanup.Unmanaged] keeps. Its TTL is usually a copy, as from
	// a Deployment to its ReplicaSets. A CronJob's Jobs match either way, and the record of a live
	// Helm release never does.
	IncludeControlled bool
	// Controllers adds resources, or [cleanup.AnyResource], to the permissions, so that a controller
	// can be found gone. One that may not be listed is taken to exist, which loses little: the
	// garbage collector removes what it leaves.
	Controllers []cleanup.Resource
	// IncludeGitOps also matches the Jobs, Pods and workflows that a GitOps tool tracks, and would run again.
	IncludeGitOps bool
}

// Needs implements [cleanup.Stage].
func (m Marks) Needs() (cleanup.Needs, error) {
	if m.Dialects != nil && len(m.Dialects) == 0 {
		return cleanup.Needs{}, errors.New("the list of dialects is empty")
	}
	for _, dialect := range m.Dialects {
		if _, known := grammars[dialect]; !known {
			return cleanup.Needs{}, fmt.Errorf("unknown dialect %q: choose from %s", dialect, slices.Sorted(maps.Keys(grammars)))
		}
	}
	needs, err := m.Since.needs()
	if m.DeploymentTime != "" && err == nil {
		_, err = cleanup.HasAnnotation(m.DeploymentTime).Needs()
	}
	if !m.IncludeControlled {
		for _, resource := range m.Controllers {
			needs.Lists = append(needs.Lists, cleanup.Read{Resource: resource})
		}
		owners, _ := evidence.Unmanaged.Needs() // it has no settings
		needs = needs.And(owners)
	}
	return needs, err
}

// unmarked is the verdict on nearly all objects.
var unmarked = cleanup.Keep("has no TTL label or annotation")

// Judge implements [cleanup.Predicate].
func (m Marks) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	dialects := m.Dialects
	if dialects == nil {
		dialects = []Dialect{Kubesweep}
	}
	var verdicts []cleanup.Verdict
	var cascade cleanup.Cascade
	for _, dialect := range dialects {
		var own []cleanup.Verdict
		g := grammars[dialect]
		settings, err := g.read(item.Object(), g.expiries...)
		if len(settings) > 0 {
			own, err = m.judgeSettings(pass, item, g, settings)
		}
		if len(own) > 0 && g.cascadeKey != "" {
			cascade, err = cascadeIn(item.Object(), g.cascadeKey)
		}
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		verdicts = append(verdicts, own...)
	}
	if len(verdicts) == 0 {
		return unmarked
	}
	due := allExpired(verdicts)
	if !due.IsMatch() {
		return due
	}
	if cascade != "" {
		due = cleanup.Match("%s; it asks for cascade %s", due.Reason(), cascade)
	}
	if evidence.IsRun(item.Resource()) && !m.IncludeGitOps {
		due = evidence.UnlessTracked(item.Object(), due)
	}
	switch {
	case item.Resource() == cleanup.Pods && evidence.IsMirror(item.Object()):
		return cleanup.Keep("is a mirror Pod")
	case due.IsMatch() && (!m.IncludeControlled || managed.LiveRelease(item.Object()) != ""):
		if unmanaged := evidence.Unmanaged.Judge(ctx, pass, item); !unmanaged.IsMatch() {
			return unmanaged
		}
	}
	return due.WithCascade(cascade)
}

// cascadeIn reads a propagation policy. A value that the tool would ignore is an error, since its
// author may have meant Orphan.
func cascadeIn(object metav1.Object, key string) (cleanup.Cascade, error) {
	value, annotated := object.GetAnnotations()[key]
	switch _, labelled := object.GetLabels()[key]; {
	case labelled && !annotated:
		return "", fmt.Errorf("%s is a label, and is only read as an annotation", key)
	case value != "" && !slices.Contains([]cleanup.Cascade{cleanup.Background, cleanup.Foreground, cleanup.Orphan}, cleanup.Cascade(value)):
		return "", fmt.Errorf("%s is %.40q: use Foreground, Background or Orphan", key, value)
	}
	return cleanup.Cascade(value), nil
}

// judgeSettings returns the verdicts that must all match.
func (m Marks) judgeSettings(pass *cleanup.Pass, item cleanup.Item, g *grammar, settings []setting) ([]cleanup.Verdict, error) {
	renewals, err := g.read(item.Object(), g.renewal)
	if err != nil {
		return nil, err
	}
	start, running := m.Since.start(item)
	for _, renewal := range renewals {
		if running.IsMatch() && (renewal.until.After(start) || (g.renewalReplaces && m.Since == Since{})) {
			start, running = renewal.until, cleanup.Match("renewed")
		}
	}
	deployed, err := evidence.AnnotatedTime(item.Object(), m.DeploymentTime)
	if err != nil {
		return nil, err
	}
	if running.IsMatch() && deployed.After(start) {
		start, running = deployed, cleanup.Match("deployed")
	}

	var verdicts []cleanup.Verdict
	for _, expiry := range settings {
		verdicts = append(verdicts, expiry.judge(pass.Now(), start, running))
	}
	if g.eitherSuffices {
		verdicts = []cleanup.Verdict{slices.MinFunc(verdicts, byExpiry)}
	}
	return verdicts, nil
}

// setting is one label or annotation, parsed.
type setting struct {
	key, value string
	lifetime
}

func (g *grammar) read(object metav1.Object, syntaxes ...keySyntax) (settings []setting, _ error) {
	for _, syntax := range syntaxes {
		values, err := g.values(object, syntax.key)
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			parsed, err := syntax.parse(value)
			if err != nil {
				return nil, fmt.Errorf("%s is %.40q: %w", syntax.key, value, err)
			}
			settings = append(settings, setting{syntax.key, strings.TrimSpace(value), parsed})
		}
	}
	return settings, nil
}

// values returns what a key holds as a label and as an annotation.
func (g *grammar) values(object metav1.Object, key string) (values []string, _ error) {
	if key == "" {
		return nil, nil
	}
	label, labelled := object.GetLabels()[key]
	annotation, annotated := object.GetAnnotations()[key]
	if g.emptyIsAbsent {
		labelled, annotated = label != "", annotation != ""
	}
	switch {
	case labelled && annotated && label == annotation:
		return []string{label}, nil
	case labelled && !g.readsLabels:
		return nil, fmt.Errorf("%s is a label, and is only read as an annotation", key)
	case annotated && !g.readsAnnotations:
		return nil, fmt.Errorf("%s is an annotation, and is only read as a label", key)
	}
	if labelled {
		values = append(values, label)
	}
	if annotated {
		values = append(values, annotation)
	}
	return values, nil
}

// judge takes the time from which the TTL counts. If running is no Match, it has not started.
func (s setting) judge(now, start time.Time, running cleanup.Verdict) cleanup.Verdict {
	end, what := s.until, s.key+"="+s.value
	switch {
	case s.forever:
		return cleanup.Keep("%s never runs out", what)
	case end.IsZero() && !running.IsMatch():
		return running
	case end.IsZero():
		end, what = start.Add(s.period), fmt.Sprintf("%s %s ago, so %s", running.Reason(), phrase.Duration(now.Sub(start)), what)
	}
	if now.Before(end) {
		return cleanup.KeepUntil(end, "%s runs out in %s", what, phrase.Duration(end.Sub(now)))
	}
	return cleanup.Match("%s ran out %s ago", what, phrase.Duration(now.Sub(end)))
}

// allExpired is the verdict of the setting that expires last. A Match gives the reasons of all.
func allExpired(verdicts []cleanup.Verdict) cleanup.Verdict {
	if last := slices.MaxFunc(verdicts, byExpiry); !last.IsMatch() {
		return last
	}
	var reasons []string
	for _, verdict := range verdicts {
		reasons = append(reasons, verdict.Reason())
	}
	return cleanup.Match("%s", strings.Join(slices.Compact(reasons), "; "))
}

// byExpiry orders verdicts by how far they are from a Match: due, due later, never due, in doubt.
func byExpiry(a, b cleanup.Verdict) int {
	distance := func(v cleanup.Verdict) int {
		return slices.Index([]bool{v.IsMatch(), !v.Until().IsZero(), v.IsKeep(), v.IsUnknown()}, true)
	}
	if order := distance(a) - distance(b); order != 0 {
		return order
	}
	return a.Until().Compare(b.Until())
}
