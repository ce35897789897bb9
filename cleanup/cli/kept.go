package cli

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// keptReasons counts kept objects by the gist of their reasons.
type keptReasons map[string]int

const (
	otherReasons = "for other reasons"
	reasonsKept  = 200
	reasonsShown = 4
)

// gist is a reason's plain words, up to a kind or to the first particular, such as a name or a number.
var gist = regexp.MustCompile(`^(?:[a-zA-Z][a-z']*(?: [a-z']+| [A-Z]{2,})*)(?: [A-Z][a-zA-Z]+)?(?:[ ,;:]|$)`)

// afterNumber rewrites a reason's start, marked by ^, so that it can follow any number.
var afterNumber = strings.NewReplacer(
	"^is ", "", "^has not been ", "not ", "^has not ", "not ", "^has no ", "without ", "^has ", "with ",
	"^its ", "because of the ", "^it ", "where it ", "^the ", "where the ", "^an ", "where an ", "^no ", "where no ", "^", "",
)

func (k keptReasons) add(verdict cleanup.Verdict) {
	reason := strings.TrimSuffix(strings.TrimRight(gist.FindString(verdict.Reason()), " ,;:"), " of")
	switch {
	case verdict.Grade() == cleanup.Doubtful:
		reason = string(cleanup.Doubtful)
	case !verdict.Until().IsZero():
		reason = "not yet due"
	case reason == "" || (k[reason] == 0 && len(k) >= reasonsKept):
		reason = otherReasons
	}
	k[reason]++
}

// describe reads like "380 not yet due, 32 running". It is empty if the counts do not add up to the
// report's, as when objects were judged twice.
func (k keptReasons) describe(report *cleanup.Report) string {
	var parts []string
	total, others := 0, 0
	for _, reason := range slices.SortedFunc(maps.Keys(k), func(a, b string) int { return cmp.Or(k[b]-k[a], cmp.Compare(a, b)) }) {
		total += k[reason]
		if reason == otherReasons || (len(parts) >= reasonsShown && reason != string(cleanup.Doubtful)) {
			others += k[reason]
			continue
		}
		parts = append(parts, fmt.Sprint(k[reason], " ", afterNumber.Replace("^"+reason)))
	}
	if total != report.Counts[cleanup.Kept] || len(parts) == 0 {
		return ""
	}
	if others > 0 {
		parts = append(parts, fmt.Sprint(others, " ", otherReasons))
	}
	return strings.Join(parts, ", ")
}
