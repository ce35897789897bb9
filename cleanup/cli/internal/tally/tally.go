// Package tally ranks a report's entries and adds them up, for the table, the page and JSON alike.
package tally

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Sum counts objects, and the storage of the claims and volumes among them.
type Sum struct {
	// Name is what they have in common. It is empty for those that lack it.
	Name    string `json:"name,omitempty"`
	Objects int    `json:"objects"`
	Bytes   int64  `json:"bytes"`
}

// Of adds up entries.
func Of(entries []cleanup.Entry) (sum Sum) {
	for _, entry := range entries {
		sum.Objects, sum.Bytes = sum.Objects+1, sum.Bytes+entry.Bytes
	}
	return sum
}

// String reads like "3 objects, 20Gi of storage".
func (s Sum) String() string {
	if s.Bytes == 0 {
		return phrase.Count(s.Objects, "object")
	}
	return phrase.Count(s.Objects, "object") + ", " + Size(s.Bytes) + " of storage"
}

// By has a sum for each value of a key: the most storage first, and then the most objects.
func By(entries []cleanup.Entry, key func(cleanup.Entry) string) []Sum {
	sums := map[string]Sum{}
	for _, entry := range entries {
		name := key(entry)
		sums[name] = Sum{name, sums[name].Objects + 1, sums[name].Bytes + entry.Bytes}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Sum) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), b.Objects-a.Objects, cmp.Compare(a.Name, b.Name))
	})
}

// ByStanding has a sum for each [Standing], the most certain first.
func ByStanding(entries []cleanup.Entry) []Sum {
	sums := By(entries, Standing)
	slices.SortStableFunc(sums, func(a, b Sum) int { return Certainty(b.Name) - Certainty(a.Name) })
	return sums
}

// standings has the least certain first.
var standings = [][2]string{
	{"doubtful, unlikely", "plainly a running product's own"},
	{"doubtful", "may be in use"},
	{"doubtful, possible", "may be in use"},
	{"doubtful, likely", "may be in use, but looks like litter"},
	{"unreferenced", "nothing is seen to use it"},
	{"proven", "something shows that it was left behind"},
	{"due", "finished, expired or stranded"},
}

// Certainty is higher for a [Standing] that leaves less doubt. It is -1 for an outcome.
func Certainty(standing string) int {
	return slices.IndexFunc(standings, func(known [2]string) bool { return known[0] == standing })
}

// Meaning explains a [Standing] to a newcomer.
func Meaning(standing string) string {
	if i := Certainty(standing); i >= 0 {
		return standings[i][1]
	}
	return map[cleanup.Outcome]string{cleanup.Protected: "would go, but is protected", cleanup.Terminating: "deleted, and still held"}[cleanup.Outcome(standing)]
}

// NoNamespace and NoOwner name the sums of the objects that have none.
const (
	NoNamespace = "(cluster-scoped)"
	NoOwner     = "(no owner)"
)

// Head keeps at most n sums, of which the last stands for all that do not fit.
func Head(sums []Sum, n int) []Sum {
	if len(sums) <= n {
		return sums
	}
	rest := Sum{Name: fmt.Sprintf("(%d others)", len(sums)-n+1)}
	for _, sum := range sums[n-1:] {
		rest.Objects, rest.Bytes = rest.Objects+sum.Objects, rest.Bytes+sum.Bytes
	}
	return append(sums[:n-1:n-1], rest)
}

// Owner is a key for [By].
func Owner(entry cleanup.Entry) string { return entry.Owner }

// Namespace is a key for [By].
func Namespace(entry cleanup.Entry) string { return entry.Namespace }

// Grade reads like "proven" or "doubtful, likely".
func Grade(entry cleanup.Entry) string {
	if entry.Rank == "" {
		return string(entry.Grade)
	}
	return string(entry.Grade) + ", " + string(entry.Rank)
}

// Standing is the grade and the outcome of a finding in one word. A match that needs no grade is "due".
func Standing(entry cleanup.Entry) string {
	if entry.Outcome == cleanup.Planned || (entry.Outcome == cleanup.Kept && entry.Grade != "") {
		return cmp.Or(Grade(entry), "due")
	}
	return string(entry.Outcome)
}

// Ranked puts the doubtful last, and among them likely litter first. The order is otherwise kept. The result may be the same slice.
func Ranked(entries []cleanup.Entry) []cleanup.Entry {
	doubt := map[cleanup.Grade]int{cleanup.Doubtful: 1}
	compare := func(a, b cleanup.Entry) int { return cmp.Or(doubt[a.Grade]-doubt[b.Grade], a.Rank.Compare(b.Rank)) }
	if slices.IsSortedFunc(entries, compare) {
		return entries
	}
	return slices.SortedStableFunc(slices.Values(entries), compare)
}

// Fold sets apart what is plainly a running product's own.
func Fold(entries []cleanup.Entry) (found, own []cleanup.Entry) {
	for _, entry := range entries {
		if entry.Rank == cleanup.Unlikely {
			own = append(own, entry)
		} else {
			found = append(found, entry)
		}
	}
	return found, own
}

// Litter is what a survey's totals count: neither a running product's own, nor what could not be judged.
func Litter(entries []cleanup.Entry) []cleanup.Entry {
	found, _ := Fold(entries)
	return slices.DeleteFunc(found, func(entry cleanup.Entry) bool { return entry.Outcome == cleanup.Undecided })
}

// Size reads like "1.5Gi", and is empty for zero. It rounds, since a sum of Gi and G would be printed in bytes.
func Size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	value, units := float64(bytes), []string{"", "Ki", "Mi", "Gi", "Ti", "Pi"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[0]
}

// Age is empty for an object that the run did not read.
func Age(entry cleanup.Entry, now time.Time) string {
	if entry.Created.IsZero() {
		return ""
	}
	return phrase.Duration(now.Sub(entry.Created))
}

// Outcomes lists those that were counted, in the order of a summary.
func Outcomes(counts map[cleanup.Outcome]int) []cleanup.Outcome {
	lastFirst := []cleanup.Outcome{
		cleanup.Kept, cleanup.Failed, cleanup.Undecided, cleanup.Protected, cleanup.Terminating,
		cleanup.Warned, cleanup.Handled, cleanup.Patched, cleanup.AlreadyGone, cleanup.Deleted, cleanup.Planned,
	}
	outcomes := slices.SortedFunc(maps.Keys(counts), func(a, b cleanup.Outcome) int {
		return cmp.Or(slices.Index(lastFirst, b)-slices.Index(lastFirst, a), cmp.Compare(a, b))
	})
	return slices.DeleteFunc(outcomes, func(outcome cleanup.Outcome) bool { return counts[outcome] <= 0 })
}
