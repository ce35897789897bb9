package cli

import (
	"fmt"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// keptReasons counts kept objects by what their verdicts say of their future.
type keptReasons struct{ notDue, unreferenced, doubtful, other int }

func (k *keptReasons) add(verdict cleanup.Verdict) {
	switch {
	case verdict.Grade() == cleanup.Doubtful:
		k.doubtful++
	case verdict.Grade() == cleanup.Unreferenced && verdict.IsKeep():
		k.unreferenced++
	case !verdict.Until().IsZero():
		k.notDue++
	default:
		k.other++
	}
}

// describe reads like "380 not yet due, 32 for other reasons". It is empty if there is nothing to tell
// apart, or if the counts do not add up to the report's, as when objects were judged twice.
func (k *keptReasons) describe(report *cleanup.Report) string {
	if told := k.notDue + k.unreferenced + k.doubtful; told == 0 || told+k.other != report.Counts[cleanup.Kept] {
		return ""
	}
	var parts []string
	names := []string{"not yet due", string(cleanup.Unreferenced), string(cleanup.Doubtful), "for other reasons"}
	for i, count := range []int{k.notDue, k.unreferenced, k.doubtful, k.other} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", names[i]))
		}
	}
	return strings.Join(parts, ", ")
}
