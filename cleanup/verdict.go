package cleanup

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Verdict is a predicate's answer: Match, Keep or Unknown, with a reason. Only a Match is acted
// on. The zero Verdict is Unknown.
type Verdict struct {
	decision decision
	reason   string
	until    time.Time
	grade    Grade
	reader   string
	rank     Rank
	cascade  Cascade
	// unset is true for a Keep for want of a setting or a fact, whose opposite is no Match.
	unset bool
	// unselected is true for the Keep of an object that is no candidate in the first place.
	unselected bool
	// protects and reported are true for the Keeps that get an entry, beside the doubtful.
	protects, reported bool
	// causes, in a preview, leads to the dependants that the guard protects an object for.
	causes *[]Dependant
}

type decision int

const (
	undecided decision = iota
	keep
	match
)

func (d decision) String() string {
	return [...]string{undecided: "unknown", keep: "keep", match: "match"}[d]
}

// Grade says how strong the evidence is that an object was left behind. Most verdicts have none.
type Grade string

const (
	// Proven has positive evidence, such as owners that are gone.
	Proven Grade = "proven"
	// Unreferenced means that nothing names the object, and nothing suggests that a program reads it.
	Unreferenced Grade = "unreferenced"
	// Doubtful means that nothing names the object, but it may be read. See [Doubt].
	Doubtful Grade = "doubtful"
)

// Rank says how likely a [Doubtful] object is to be litter. It orders a report, and decides nothing.
type Rank string

// A doubt without a rank counts as Possible. What is Unlikely is plainly a running product's own.
const (
	Likely   Rank = "likely"
	Possible Rank = "possible"
	Unlikely Rank = "unlikely"
)

// Compare puts likely litter first.
func (r Rank) Compare(other Rank) int {
	order := []Rank{Likely, Possible, Unlikely}
	return slices.Index(order, cmp.Or(r, Possible)) - slices.Index(order, cmp.Or(other, Possible))
}

// Match says that the object should go. The reason is formatted as by fmt.Sprintf.
func Match(format string, args ...any) Verdict {
	return Verdict{decision: match, reason: fmt.Sprintf(format, args...)}
}

// Keep says that the object should stay.
func Keep(format string, args ...any) Verdict {
	return Verdict{decision: keep, reason: fmt.Sprintf(format, args...)}
}

// Skip is the Keep of an object that the pipeline is not about, as by its labels or its name. See [Pipeline.MustDecide].
func Skip(format string, args ...any) Verdict {
	return Verdict{decision: keep, reason: fmt.Sprintf(format, args...), unselected: true}
}

// KeepUntil is a Keep that may become a Match at that time, which feeds [Report.RequeueAfter].
func KeepUntil(until time.Time, format string, args ...any) Verdict {
	return Verdict{decision: keep, reason: fmt.Sprintf(format, args...), until: until}
}

// Doubt is the Keep of an object that looks unused, but that the reader, such as "Deployment
// shop/web", may need. It gets an entry with the grade [Doubtful], and [Not] leaves it as it is.
// Unlike Unknown it is a lasting state, and so does not keep a report from being done.
func Doubt(reader, format string, args ...any) Verdict {
	return Verdict{decision: keep, reason: fmt.Sprintf(format, args...), grade: Doubtful, reader: reader}
}

// Protect is the Keep of an object that should go and must not. It is reported as [Protected].
func Protect(format string, args ...any) Verdict {
	return Verdict{decision: keep, reason: fmt.Sprintf(format, args...), protects: true}
}

// Unknown says that the evidence does not decide. The object stays, and is reported.
func Unknown(format string, args ...any) Verdict {
	return Verdict{reason: fmt.Sprintf(format, args...)}
}

// WithGrade grades a Match or a Keep, where [Doubtful] makes it a [Doubt]. A graded Keep is a finding
// that is too weak to act on: it gets an entry, and [Not] leaves it as it is. Unknown stays as it is.
func (v Verdict) WithGrade(grade Grade) Verdict {
	if v.IsMatch() && grade == Doubtful {
		return Doubt("", "%s", v.reason)
	}
	if !v.IsUnknown() && v.grade != Doubtful {
		v.grade = grade
	}
	return v
}

// WithRank ranks a [Doubt]. Any other verdict stays as it is.
func (v Verdict) WithRank(rank Rank) Verdict {
	if v.grade == Doubtful {
		v.rank = rank
	}
	return v
}

// WithCascade has a Match deleted with the cascade that the object itself asks for. It never
// widens a deletion: a Deleter that orphans still does.
func (v Verdict) WithCascade(cascade Cascade) Verdict {
	v.cascade = v.cascade.narrowedBy(cascade)
	return v
}

// IsMatch reports whether the object should go.
func (v Verdict) IsMatch() bool { return v.decision == match }

// IsKeep reports whether the object should stay.
func (v Verdict) IsKeep() bool { return v.decision == keep }

// IsUnknown reports whether the evidence did not decide.
func (v Verdict) IsUnknown() bool { return v.decision == undecided }

// Reason says why. It is never empty.
func (v Verdict) Reason() string { return cmp.Or(v.reason, "the predicate gave no reason") }

// Until is when a Keep may become a Match, or zero.
func (v Verdict) Until() time.Time { return v.until }

// Grade is empty unless the predicate gave one.
func (v Verdict) Grade() Grade { return v.grade }

// String reads like "keep: still running".
func (v Verdict) String() string { return v.decision.String() + ": " + v.Reason() }

// isNotableKeep reports whether a Keep gets an entry.
func (v Verdict) isNotableKeep() bool {
	return v.IsKeep() && (v.grade != "" || v.protects || v.reported)
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// Cascade says what becomes of a deleted object's dependants. There is no default, because the
// server's own differs by kind: a Job would leave its Pods behind.
type Cascade string

// Under every cascade, a Namespace takes its contents and a CRD its instances.
const (
	// Background deletes the object at once; the garbage collector then deletes its dependants.
	Background Cascade = "Background"
	// Foreground keeps the object, terminating, until its blocking dependants are gone.
	Foreground Cascade = "Foreground"
	// Orphan leaves the dependants, without their reference to the object.
	Orphan Cascade = "Orphan"
)

func (c Cascade) takesDependants() bool { return c == Background || c == Foreground }

// narrowedBy returns the more careful of two cascades: Orphan takes least, and Foreground keeps an order.
func (c Cascade) narrowedBy(other Cascade) Cascade {
	byCare := []Cascade{Background, Foreground, Orphan}
	if slices.Index(byCare, other) > slices.Index(byCare, c) {
		return other
	}
	return c
}

// Immediately means "no delay" wherever a zero duration means "never" or "the default".
const Immediately = time.Nanosecond
