package backup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// selection is what a restore has read of a backup.
type selection struct {
	folder
	keys *keyring
	// byUID and byName have all the objects of the chosen runs; by name, the last that was no remake.
	byUID    map[types.UID]*saved
	byName   map[nameKey]*saved
	chosen   []*saved
	warnings []string
}

type nameKey struct {
	resource        cleanup.Resource
	namespace, name string
}

func (h header) key() nameKey { return nameKey{h.Resource, h.Namespace, h.Name} }

// restoring returns a cluster-scoped object if it is chosen.
func (sel *selection) restoring(resource cleanup.Resource, name string) *saved {
	if s := sel.byName[nameKey{resource, "", name}]; s != nil && s.chosen {
		return s
	}
	return nil
}

// choose returns nil if the restore is refused. Without a target, it takes any cluster's records.
func (r Restore) choose(target *cleanup.Origin) (*selection, []error) {
	selector, err := labels.Parse(r.Labels)
	if err != nil {
		return nil, []error{invalid("label selector %q: %w", r.Labels, err)}
	}
	sel := &selection{keys: &keyring{identities: r.Identities}, byUID: map[types.UID]*saved{}, byName: map[nameKey]*saved{}}
	entries, errs := r.readEntries(sel)
	if len(entries) == 0 {
		return nil, append(errs, invalid("the backup is empty, or none of its runs changed anything"))[:max(1, len(errs))]
	}
	if entries, err = r.ofCluster(sel, entries, target); err != nil {
		return nil, []error{err}
	}
	var all []*saved
	for _, e := range entries {
		s := sel.byUID[e.UID]
		if s == nil {
			s = &saved{entry: e, outcome: cleanup.Kept}
			sel.byUID[e.UID], all = s, append(all, s)
		}
		s.records = append(s.records, e)
		if holder := sel.byName[e.key()]; holder != nil && holder != s && s.isRemakeOf(holder) {
			holder.remade = true
		} else {
			sel.byName[e.key()] = s
		}
	}
	for _, object := range r.Objects {
		if len(errs) == 0 && !slices.ContainsFunc(all, func(s *saved) bool { return s.isNamed(object) }) {
			return nil, []error{invalid("the backup has no %q: name an object as KIND/NAME", object)}
		}
	}

	r.narrow(sel, all, selector)
	if i := slices.IndexFunc(sel.chosen, func(s *saved) bool { return errors.Is(s.err, errNoKey) }); i >= 0 {
		return nil, []error{invalid("%w", sel.chosen[i].err)}
	}
	if len(sel.chosen) == 0 && len(errs) == 0 {
		return nil, []error{invalid("none of the backup's %s fits", phrase.Count(len(all), "object"))}
	}
	return sel, errs
}

func (r Restore) readEntries(sel *selection) (_ []*entry, errs []error) {
	var err error
	switch sel.folder, err = openFolder(r.From, r.File); {
	case err != nil:
	case r.File != "" && r.RunName != "":
		err = invalid("choose a file or a run, not both")
	case len(sel.runs) == 0:
		err = invalid("the folder has no backup files")
	case len(sel.runs) > 1 && r.RunName == "" && len(r.Objects) == 0:
		err = invalid("the folder has %d runs: choose an object, or --run %s, %s or one of %s", len(sel.runs), LatestRun, AllRuns, sel.listRuns())
	default:
		return sel.read(cmp.Or(r.RunName, AllRuns))
	}
	return nil, []error{err}
}

// ofCluster keeps the entries that belong into the target.
func (r Restore) ofCluster(sel *selection, entries []*entry, target *cleanup.Origin) ([]*entry, error) {
	var own, foreign []*entry
	names, unidentified := sets.New[string](), false
	for _, e := range entries {
		identified := e.Origin != cleanup.Origin{}
		switch {
		case e.Cluster != "" && e.Cluster != r.ClusterName && (r.ClusterName != "" || !identified):
			names.Insert(e.Cluster)
		case identified && target != nil && !e.Origin.SameCluster(*target):
			foreign = append(foreign, e)
		default:
			own, unidentified = append(own, e), unidentified || !identified
		}
	}
	if unidentified {
		sel.warnings = append(sel.warnings, "a backup of version 1 does not say which cluster it came from, so that is not checked")
	}
	switch {
	case len(own) > 0 && len(foreign) > 0:
		sel.warnings = append(sel.warnings, fmt.Sprintf("the backup also has %s of another cluster, left alone", phrase.Count(len(foreign), "record")))
		return own, nil
	case len(own) > 0:
		return own, nil
	case len(foreign) == 0:
		return nil, invalid("the backup is of several clusters: choose one of %q with --cluster", sets.List(names))
	case !r.OtherCluster:
		from := foreign[0].Origin.Server
		if name := cmp.Or(foreign[0].Cluster, foreign[0].Context); name != "" {
			from += " (context " + strconv.Quote(name) + ")"
		}
		return nil, invalid("the backup was made in another cluster, at %s: choose that with --context, or allow this one with --other-cluster", from)
	case slices.ContainsFunc(foreign, func(e *entry) bool { return !e.Origin.SameCluster(foreign[0].Origin) }):
		return nil, invalid("the backup is of several clusters: choose one with --cluster or --run")
	}
	return foreign, nil
}

// narrow chooses the objects that were asked for, and what went with them.
func (r Restore) narrow(sel *selection, all []*saved, selector labels.Selector) {
	named, causesOfNamed, parts := sets.New[types.UID](), sets.New[types.UID](), sets.New[types.UID]()
	for _, s := range all {
		if slices.ContainsFunc(s.records, func(e *entry) bool {
			whole := sel.byUID[e.PartOf]
			return e.PartOf != "" && whole != nil && whole.isIn(r.Namespaces) && slices.ContainsFunc(r.Objects, whole.isNamed)
		}) {
			parts.Insert(s.UID)
		}
		if len(r.Objects) == 0 || slices.ContainsFunc(r.Objects, s.isNamed) || parts.Has(s.UID) {
			named.Insert(s.UID)
			causesOfNamed.Insert(s.causes()...)
		}
	}
	var candidates []*saved
	toRead := sets.New[*saved]()
	for _, s := range all {
		if causes := s.causes(); (s.isIn(r.Namespaces) || parts.Has(s.UID)) && sel.byName[s.key()] == s && (named.Has(s.UID) || named.HasAny(causes...) || causesOfNamed.HasAny(causes...)) {
			candidates = append(candidates, s)
			toRead.Insert(s)
			for _, cause := range causes {
				if named.Has(cause) {
					toRead.Insert(sel.byUID[cause])
				}
			}
		}
	}
	sel.learn(toRead.UnsortedList(), selector)

	wanted := func(uid types.UID) bool {
		return named.Has(uid) && (sel.byUID[uid].selected || sel.byUID[uid].err != nil)
	}
	owned, claims := map[types.UID][]*saved{}, map[nameKey][]*saved{}
	for _, s := range candidates {
		for _, owner := range s.owners {
			owned[owner.UID] = append(owned[owner.UID], s)
		}
		if s.Resource == cleanup.PersistentVolumeClaims {
			prefix := nameKey{namespace: s.Namespace, name: strings.TrimRight(s.Name, "0123456789")}
			claims[prefix] = append(claims[prefix], s)
		}
	}
	queue := slices.DeleteFunc(candidates, func(s *saved) bool { return !wanted(s.UID) && !slices.ContainsFunc(s.causes(), wanted) })
	for ; len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; !s.chosen {
			s.chosen, sel.chosen, queue = true, append(sel.chosen, s), append(queue, owned[s.UID]...)
			for _, prefix := range s.claimPrefixes {
				queue = append(queue, claims[nameKey{namespace: s.Namespace, name: prefix}]...)
			}
		}
	}
}

// isRemakeOf is true of what a controller made when a run had deleted its namesake, only for the run to delete that too.
func (s *saved) isRemakeOf(original *saved) bool {
	const soon = 10 * time.Minute // a run can last for days
	first, last := s.records[0], original.records[len(original.records)-1]
	return first.run == last.run && last.Action != Patched && (first.Step != "" || first.Time.Sub(last.Time) < soon)
}

func (s *saved) causes() (uids []types.UID) {
	for _, e := range s.records {
		if e.Cause != "" {
			uids = append(uids, e.Cause)
		}
	}
	return uids
}

// learn reads each object's records, and picks the one to restore it from.
func (sel *selection) learn(objects []*saved, selector labels.Selector) {
	type lesson struct {
		facts
		edits []edit
		err   error
	}
	var entries []*entry
	for _, s := range objects {
		entries = append(entries, s.records...)
	}
	var mu sync.Mutex
	lessons := make(map[*entry]lesson, len(entries))
	sel.eachContent(entries, sel.keys, func(e *entry, c content, err error) {
		l := lesson{err: err}
		if err == nil {
			l.facts = sel.factsOf(e, c.Object)
			l.selected = selector.Matches(labels.Set(c.Object.GetLabels()))
			l.edits, l.err = editsOf(e, c)
		}
		mu.Lock()
		defer mu.Unlock()
		lessons[e] = l
	})

	// A Namespace's record of its contents can show one as terminating that this very run has just deleted.
	preference := func(e *entry) int {
		return slices.Index([][2]bool{{true, false}, {false, true}, {true, true}, {false, false}}, [2]bool{e.Action == Patched, lessons[e].terminating})
	}
	for _, s := range objects {
		for _, e := range s.records {
			// Of the patches, the first shows the object as it was.
			if better := preference(e) - preference(s.entry); better > 0 || (better == 0 && e.Action != Patched) {
				s.entry = e
			}
			s.edits, s.err = append(s.edits, lessons[e].edits...), cmp.Or(s.err, lessons[e].err)
		}
		s.facts = lessons[s.entry].facts
		for _, e := range s.records { // the garbage collector takes a deleted owner's reference off a dependant that has others
			for _, owner := range lessons[e].owners {
				if sel.wentWith(owner.UID, e) && !slices.ContainsFunc(s.owners, func(known metav1.OwnerReference) bool { return known.UID == owner.UID }) {
					s.owners = append(slices.Clip(s.owners), owner)
				}
			}
		}
	}
}

// wentWith reports whether an object was taken by the write that a dependant was saved for.
func (sel *selection) wentWith(uid types.UID, dependant *entry) bool {
	object := sel.byUID[uid]
	return dependant.Cause != "" && (uid == dependant.Cause || (object != nil && slices.ContainsFunc(object.records, func(e *entry) bool { return e.Cause == dependant.Cause })))
}
