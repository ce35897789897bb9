package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Everything matches whatever the Selector yields.
func Everything() Predicate {
	return rule{fixed: true, judge: func(context.Context, *Pass, Item) Verdict { return Match("selected") }}
}

// Is matches the objects of the given resources.
func Is(resources ...Resource) Predicate {
	err := validateEach("Is", resources, func(r Resource) error { _, err := r.parse(); return err })
	resources = slices.Clone(resources)
	return rule{err: err, fixed: true, needs: Needs{compared: resources}, judge: func(_ context.Context, pass *Pass, item Item) Verdict {
		if slices.ContainsFunc(resources, func(resource Resource) bool { return pass.is(resource, item.resource) }) {
			return Match("is a %s", item.ref.Kind)
		}
		return Skip("is a %s", item.ref.Kind)
	}}
}

// Labels matches by a label selector such as "app=web,tier!=db". An empty one is an error.
func Labels(selector string) Predicate {
	parsed, err := parseLabels(selector)
	if err != nil {
		parsed = labels.Nothing()
	}
	test := quickTest{label: requiredLabel(parsed), passes: func(object Object) bool { return parsed.Matches(labels.Set(object.GetLabels())) }}
	yes := Match("labels match %s", selector)
	return selecting(err, Skip("labels do not match %s", selector), test, func(Object) Verdict { return yes })
}

// selecting is a rule that skips all but what a quick test passes.
func selecting(err error, skipped Verdict, test quickTest, selected func(Object) Verdict) rule {
	return rule{err: err, selects: &test, judge: func(_ context.Context, _ *Pass, item Item) Verdict {
		if !test.passes(item.object) {
			return skipped
		}
		return selected(item.object)
	}}
}

// HasAnnotation matches if the annotation is present, with any value.
func HasAnnotation(key string) Predicate {
	return metadataRule(validateKey(key), func(object Object) Verdict {
		if _, present := object.GetAnnotations()[key]; present {
			return Match("has annotation %s", key)
		}
		return Keep("has no annotation %s", key)
	})
}

// Annotation matches if the annotation has one of the values. Its reasons quote only those, since
// an annotation can hold a secret.
func Annotation(key string, values ...string) Predicate {
	values = slices.Clone(values)
	err := cmp.Or(validateKey(key), validateEach("Annotation", values, func(string) error { return nil }))
	return metadataRule(err, func(object Object) Verdict {
		if value, present := object.GetAnnotations()[key]; present && slices.Contains(values, value) {
			return Match("annotation %s is %q", key, value)
		}
		return Keep("annotation %s is none of %q", key, values)
	})
}

// HasKeepMark matches an object that has a keep mark which the pipeline does not override.
func HasKeepMark() Predicate {
	return PredicateFunc(func(_ context.Context, pass *Pass, item Item) Verdict {
		return pass.keepMark(item)
	})
}

// keepMark is a Match for an object with a keep mark that counts. Its until is when that ends.
func (p *Pass) keepMark(item Item) Verdict {
	found := keepingOf(item.object, p.override, p.Now)
	if found.mark == "" {
		return Verdict{decision: keep, reason: "has no keep mark"}
	}
	if found.unreadable {
		p.problems.warn(fmt.Sprintf("%s is kept for good by %s", item.ref, found.mark))
	}
	return Verdict{decision: match, reason: "has the keep mark " + found.mark, until: found.until}
}

// Name matches names against globs in the syntax of [path.Match], such as "preview-*".
func Name(globs ...string) Predicate {
	globs = slices.Clone(globs)
	ends := make([][2]string, len(globs)) // the plain text at each glob's start and end, which rules most names out
	for i, glob := range globs {
		if first := strings.IndexAny(glob, `*?[\`); first >= 0 {
			ends[i] = [2]string{glob[:first], glob[strings.LastIndexAny(glob, `*?]\`)+1:]}
		} else {
			ends[i][0] = glob
		}
	}
	matching := func(object Object) string {
		name := object.GetName()
		for i, glob := range globs {
			if strings.HasPrefix(name, ends[i][0]) && strings.HasSuffix(name, ends[i][1]) {
				if matched, _ := path.Match(glob, name); matched {
					return glob
				}
			}
		}
		return ""
	}
	test := quickTest{passes: func(object Object) bool { return matching(object) != "" }}
	if len(globs) == 1 {
		test.prefix, test.suffix = ends[0][0], ends[0][1]
	}
	byName := selecting(validateEach("Name", globs, validateGlob), Skip("name matches none of %q", globs),
		test, func(object Object) Verdict { return Match("name matches %s", matching(object)) })
	byName.fixed = true
	return byName
}

// OlderThan matches once an object's age has reached the period. Zero means never; see [Immediately].
func OlderThan(period time.Duration) Predicate {
	var err error
	if period < 0 {
		err = fmt.Errorf("the age %s is negative", period)
	}
	return rule{err: err, fixed: true, judge: func(_ context.Context, pass *Pass, item Item) Verdict {
		return Elapsed(pass, "created", item.object.GetCreationTimestamp().Time, period)
	}}
}

// Elapsed is the verdict on a period that began with an event, such as "created" or "failed":
// Match once it has run out, and until then a Keep that knows when it will match. A period of zero
// never runs out. An unset time, or one in 1970, which runtimes write for unset, is Unknown.
func Elapsed(pass *Pass, event string, at time.Time, period time.Duration) Verdict {
	switch due, age := at.Add(period), pass.Now().Sub(at); {
	case period <= 0:
		return Verdict{decision: keep, reason: event + ", and no period is set for that", unset: true}
	case !kubeapi.IsSet(at):
		return Unknown("%s, but there is no record of when", event)
	case period == Immediately && age >= 0:
		return Match("%s %s ago", event, phrase.Duration(age))
	case !pass.Now().Before(due):
		return Match("%s %s ago (limit %s)", event, phrase.Duration(age), phrase.Duration(period))
	default:
		return Verdict{decision: keep, until: due, reason: event + " " + phrase.Duration(age) + " ago, due in " + phrase.Duration(due.Sub(pass.Now()))}
	}
}

// Condition matches if status.conditions holds the condition with that status. An object that
// does not report the condition, or reports it for an older generation, is Unknown. One that
// reports the status Unknown, as a running Tekton run does, is kept, and is Unknown under [Not].
func Condition(conditionType string, status metav1.ConditionStatus) Predicate {
	var err error
	if conditionType == "" || !slices.Contains([]metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown}, status) {
		err = fmt.Errorf("condition %q=%q: give a type and one of True, False and Unknown", conditionType, status)
	}
	return rule{err: err, needs: Needs{Whole: []Resource{AnyResource}}, judge: func(_ context.Context, _ *Pass, item Item) Verdict {
		object, err := As[*unstructured.Unstructured](item)
		if err != nil {
			return Unknown("%v", err)
		}
		switch condition, _ := kubeapi.ConditionOf(object, conditionType); {
		case condition.Status == "":
			return Unknown("has no condition %s", conditionType)
		case condition.Stale:
			return Unknown("condition %s describes an older generation", conditionType)
		case condition.Status == string(status):
			return Match("condition %s is %s", conditionType, status)
		case condition.Status == string(metav1.ConditionUnknown):
			return Verdict{decision: keep, reason: "condition " + conditionType + " is Unknown", unset: true}
		default:
			return Keep("condition %s is %s", conditionType, condition.Status)
		}
	}}
}

// OwnedBy matches the objects that have an owner reference to this very object, by UID.
func OwnedBy(owner metav1.Object) Predicate {
	uid := uidOf(owner)
	if uid == "" {
		return rule{err: errors.New("the owner given to OwnedBy has no UID: read it from the cluster first")}
	}
	name := owner.GetName()
	return metadataRule(nil, func(object Object) Verdict {
		if slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == uid }) {
			return Match("owned by %s", name)
		}
		return Keep("not owned by %s", name)
	})
}

// NoController matches the objects that name no controller among their owners.
func NoController() Predicate {
	return metadataRule(nil, func(object Object) Verdict {
		if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
			return Keep("controlled by %s %s", controller.Kind, controller.Name)
		}
		return Match("has no controller")
	})
}

func validateEach[T any](what string, values []T, validate func(T) error) (err error) {
	if len(values) == 0 {
		return errors.New(what + " is given nothing to look for")
	}
	for _, value := range values {
		err = cmp.Or(err, validate(value))
	}
	return err
}
