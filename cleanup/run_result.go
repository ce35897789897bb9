package cleanup

import (
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
)

// result is all that a run remembers of an object. It holds no object, so that memory follows the
// number of matches and not their size.
type result struct {
	ref     Ref
	verdict Verdict
	outcome Outcome
	note    string // added to the verdict's reason
	write   writeResult
	expires time.Time // of the evidence behind the verdict
	// readFailed is true if some of that evidence could not be read.
	readFailed bool
	outages    int64 // how many there had been before it
	// spared is true for an object that the program itself runs on.
	spared bool
	// node is set for a protected object and in a preview, and goesWith once it proves to go with another.
	node     *owners.Node
	goesWith string
	// action is the write that it gets, and aside what is to be said of that whatever the outcome is.
	action action
	impact impact
	aside  string
	// stays is the outcome of a protected or undecided object whose write only withdraws its warning.
	stays Outcome
	// notBefore is the earliest due time of its warning.
	notBefore time.Time

	created time.Time
	bytes   int64
	owner   string
	// parts go before it.
	parts *plannedParts
}

func (r *result) isPostponed() bool {
	return !r.write.retryAt.IsZero() && (r.outcome == Planned || r.outcome == Terminating || r.outcome == Warned)
}

// actionFor is for a pipeline that deletes with that cascade, if with any.
func (r *result) actionFor(cascade Cascade) Action {
	switch {
	case r.action == withdrawWarning:
		return withdrawsWarning
	case cascade != "" && (r.action == callDeleter || r.action == giveWarning):
		return deletes
	}
	return changes
}

func (r *result) reason() string {
	notes := []string{r.verdict.Reason(), r.goesWith, r.note, r.aside}
	if r.action == giveWarning && r.outcome == Planned {
		notes = append(notes, "it gets a warning first")
	}
	return joinNotes(append(notes, r.write.notes...)...)
}

func (r *result) entry(origin origin) Entry {
	var causes []Dependant
	if r.outcome == Protected && r.verdict.causes != nil {
		causes = *r.verdict.causes
	}
	return Entry{
		Ref: r.ref, Outcome: r.outcome, Reason: r.reason(), Grade: r.verdict.grade, Reader: r.verdict.reader, Rank: r.verdict.rank,
		Step: origin.step, Rule: origin.rule, Cluster: origin.cluster, Dependants: causes, Created: r.created, Bytes: r.bytes, Owner: r.owner,
	}
}
