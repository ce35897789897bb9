package ttl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// Siblings says which objects [KeepNewest] and [KeepOldest] rank against each other. A group never spans namespaces.
type Siblings struct {
	// Resource is required. Only those of its objects are ranked that the Selector selects. An object
	// of [cleanup.Objects] is ranked against its whole group, unless PoolRest is set.
	Resource cleanup.Resource
	// Among is required. An object that it does not match fills no place, and gets its verdict.
	Among cleanup.Predicate
	// Label groups by this label's value. Without it, objects are grouped by their controller.
	Label string
	// GroupBy, if set, names an object's group in place of either. An error makes that object Unknown.
	GroupBy func(*cleanup.Pass, cleanup.Item) (string, error)
	// CountAnnotation lets objects ask for more places. The largest number in a group holds, and a
	// value that is no number makes the group Unknown.
	CountAnnotation string
	// PoolRest makes one group of a namespace's objects that lack the controller or the label.
	// Otherwise they are kept.
	PoolRest bool
	// Since orders a group. The zero Since orders Jobs and Pods by their end, and all else by
	// creation, which a restore does not change. Of two with the same time, the name that sorts last is the newer.
	Since Since
}

// KeepNewest matches an object that has at least n newer siblings, so 0 keeps none. Siblings
// that are terminating fill no place, nor do unfinished Jobs and Pods, which are kept. If the
// siblings cannot all be listed, the verdict is Unknown.
func KeepNewest(n int, siblings Siblings) cleanup.Predicate {
	return &newest{n, "newest", newestFirst, siblings}
}

// KeepOldest is [KeepNewest] from the other end: it matches an object that has at least n older siblings.
func KeepOldest(n int, siblings Siblings) cleanup.Predicate {
	return &newest{n, "oldest", func(a, b rank) int { return newestFirst(b, a) }, siblings}
}

// newest is used by pointer, which is in the key of its evidence.
type newest struct {
	places int
	end    string
	order  func(a, b rank) int
	Siblings
}

type (
	// leadersKey has the pass, since pipelines with different Selectors may share a predicate.
	leadersKey struct {
		predicate *newest
		pass      *cleanup.Pass
	}
	group struct{ namespace, id string }
	rank  struct {
		at   time.Time
		name string
		uid  types.UID
	}
	podium struct {
		top    []rank
		places int
		err    error
	}
)

func newestFirst(a, b rank) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.name, a.name)) }

func (n *newest) Needs() (cleanup.Needs, error) {
	switch {
	case n.places < 0:
		return cleanup.Needs{}, fmt.Errorf("cannot keep the %s %d: the number is negative", n.end, n.places)
	case n.Resource == "" || n.Resource == cleanup.AnyResource:
		return cleanup.Needs{}, errors.New("the siblings must be of one named resource")
	case n.Among == nil:
		return cleanup.Needs{}, errors.New("the siblings have no Among: use Everything() to count all")
	case n.Label != "" && len(validation.IsQualifiedName(n.Label)) > 0:
		return cleanup.Needs{}, fmt.Errorf("%q is not a label's key", n.Label)
	}
	_, ownErr := n.Since.needs()
	if n.CountAnnotation != "" && ownErr == nil {
		_, ownErr = cleanup.HasAnnotation(n.CountAnnotation).Needs()
	}
	among, err := n.Among.Needs()
	own := cleanup.Needs{Whole: []cleanup.Resource{n.Resource}, Lists: []cleanup.Read{{Resource: n.Resource}}}
	return own.And(among), cmp.Or(ownErr, err)
}

func (n *newest) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if !evidence.IsAmong(pass, item.Resource(), []cleanup.Resource{n.Resource}) {
		return cleanup.Unknown("is a %s, and the siblings are %s", item.Ref().Kind, n.Resource)
	}
	in, own, ranked := n.rank(ctx, pass, item)
	if !ranked.IsMatch() {
		return ranked
	}
	leaders, err := cleanup.Evidence(ctx, pass, leadersKey{n, pass}, func(ctx context.Context) (map[group]podium, error) { return n.leaders(ctx, pass) })
	if err != nil {
		return cleanup.Unknown("cannot rank it among its siblings: %v", err)
	}
	top, places := leaders[in].top, max(leaders[in].places, n.places)
	switch {
	case leaders[in].err != nil:
		return cleanup.Unknown("%v", leaders[in].err)
	case len(top) < places || (places > 0 && n.order(top[places-1], own) >= 0) || slices.ContainsFunc(top[:places], func(r rank) bool { return r.uid == own.uid }):
		return cleanup.Keep("is among the %s %d %s", n.end, places, ranked.Reason())
	}
	return cleanup.Match("is not among the %s %d %s", n.end, places, ranked.Reason())
}

// leaders holds only the objects that may fill each group's places, in order.
func (n *newest) leaders(ctx context.Context, pass *cleanup.Pass) (map[group]podium, error) {
	leaders := map[group]podium{}
	for item, err := range pass.Selection(ctx, n.Resource, n.PoolRest) {
		if err != nil {
			return nil, err
		}
		in, own, ranked := n.rank(ctx, pass, item)
		if !ranked.IsMatch() || item.Object().GetDeletionTimestamp() != nil {
			continue
		}
		p := leaders[in]
		place, _ := slices.BinarySearchFunc(p.top, own, n.order)
		if p.top = slices.Insert(p.top, place, own); n.CountAnnotation == "" {
			p.top = p.top[:min(len(p.top), n.places)]
		} else if text, asks := item.Object().GetAnnotations()[n.CountAnnotation]; asks {
			asked, err := strconv.Atoi(strings.TrimSpace(text))
			if p.places = max(p.places, asked); err != nil || asked < 0 {
				p.err = fmt.Errorf("annotation %s of %s is not a count", n.CountAnnotation, item.Ref())
			}
		}
		leaders[in] = p
	}
	return leaders, nil
}

// rank places an object. The verdict is a Match that describes its group, or says why it has no place.
func (n *newest) rank(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) (group, rank, cleanup.Verdict) {
	id, grouped := n.groupOf(pass, item)
	if !grouped.IsMatch() {
		return group{}, rank{}, grouped
	}
	if among := n.Among.Judge(ctx, pass, item); !among.IsMatch() {
		return group{}, rank{}, among
	}
	at, timed := n.timeOf(item)
	if !timed.IsMatch() {
		return group{}, rank{}, timed
	}
	ref := item.Ref()
	return group{ref.Namespace, id}, rank{at, ref.Name, ref.UID}, grouped
}

func (n *newest) groupOf(pass *cleanup.Pass, item cleanup.Item) (id string, _ cleanup.Verdict) {
	if n.GroupBy != nil {
		id, err := n.GroupBy(pass, item)
		if err != nil {
			return "", cleanup.Unknown("%v", err)
		}
		return id, cleanup.Match("of its group")
	}
	object, lacks := item.Object(), "controller"
	if n.Label != "" {
		if value := object.GetLabels()[n.Label]; value != "" {
			return value, cleanup.Match("with %s=%s", n.Label, value)
		}
		lacks = "label " + n.Label
	} else if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		return string(controller.UID), cleanup.Match("of %s %s", controller.Kind, controller.Name)
	}
	if n.PoolRest {
		return "", cleanup.Match("with no %s", lacks)
	}
	return "", cleanup.Keep("has no %s to be grouped by", lacks)
}

func (n *newest) timeOf(item cleanup.Item) (time.Time, cleanup.Verdict) {
	var end string
	var at time.Time
	switch object := item.Object().(type) {
	case *batchv1.Job:
		condition, since := evidence.JobEnd(object)
		end, at = string(condition), since
	case *corev1.Pod:
		if evidence.PodEnded(object) {
			end, at = string(object.Status.Phase), podEnd(object)
		}
	default:
		if n.Since == (Since{}) {
			return started("created", undo.FirstCreated(item.Ref().Kind, object))
		}
		return n.Since.start(item)
	}
	switch {
	case end == "":
		return time.Time{}, cleanup.Keep("has not finished")
	case n.Since != Since{}:
		return n.Since.start(item)
	}
	return started("is "+strings.ToLower(end), at)
}
