package ttl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Since is the clock that an object's time runs on. The zero Since starts at creation; otherwise
// set Condition or Field. An object that lacks the condition or the field is Unknown.
type Since struct {
	// Condition starts the clock at the last transition of this entry of status.conditions. While
	// it has another status than Status, which is True if empty, the object is kept.
	Condition string
	Status    metav1.ConditionStatus
	// Field starts the clock at the RFC 3339 time in a field such as "status.finishedAt".
	Field string
}

func (c Since) needs() (cleanup.Needs, error) {
	var err error
	switch {
	case c == Since{}:
		return cleanup.Needs{}, nil
	case c.Field != "" && (c.Condition != "" || c.Status != ""):
		err = errors.New("a clock has both a condition and a field")
	case c.Field != "":
		err = evidence.ValidatePath(c.Field)
	case c.Condition == "":
		err = errors.New("a clock has a status and no condition")
	case !slices.Contains([]metav1.ConditionStatus{"", metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown}, c.Status):
		err = fmt.Errorf("the status of condition %s is %q: use True, False or Unknown", c.Condition, c.Status)
	}
	return cleanup.Needs{Whole: []cleanup.Resource{cleanup.AnyResource}}, err
}

// start returns when the clock started. The verdict is a Match that names the event, or else says
// why there is no such time.
func (c Since) start(item cleanup.Item) (time.Time, cleanup.Verdict) {
	if c == (Since{}) {
		return started("created", item.Object().GetCreationTimestamp().Time)
	}
	object, err := cleanup.As[*unstructured.Unstructured](item)
	if err != nil {
		return time.Time{}, cleanup.Unknown("%v", err)
	}
	if c.Field != "" {
		// The value is not quoted, since the field could be anything.
		at, err := time.Parse(time.RFC3339, evidence.Field(object, c.Field))
		if err != nil {
			return time.Time{}, cleanup.Unknown("has no RFC 3339 time in %s", c.Field)
		}
		return started(c.Field+" was", at)
	}
	switch condition, found := kubeapi.ConditionOf(object, c.Condition); {
	case !found || condition.Status == "":
		return time.Time{}, cleanup.Unknown("has no condition %s", c.Condition)
	case condition.Stale:
		return time.Time{}, cleanup.Unknown("condition %s describes an older generation", c.Condition)
	case condition.Status != string(cmp.Or(c.Status, metav1.ConditionTrue)):
		return time.Time{}, cleanup.Keep("condition %s is %s", c.Condition, condition.Status)
	default:
		return started(fmt.Sprintf("condition %s became %s", c.Condition, condition.Status), condition.Since)
	}
}

func started(event string, at time.Time) (time.Time, cleanup.Verdict) {
	if !kubeapi.IsSet(at) {
		return time.Time{}, cleanup.Unknown("%s, but there is no record of when", event)
	}
	return at, cleanup.Match("%s", event)
}

// After matches once a period has run on a clock. Zero means never.
func After(period time.Duration, since Since) cleanup.Predicate { return after{period, since} }

type after struct {
	period time.Duration
	clock  Since
}

func (a after) Needs() (cleanup.Needs, error) {
	needs, err := a.clock.needs()
	return needs, cmp.Or(err, validatePeriod(a.period))
}

func (a after) Judge(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	at, running := a.clock.start(item)
	if !running.IsMatch() {
		return running
	}
	return cleanup.Elapsed(pass, running.Reason(), at, a.period)
}
