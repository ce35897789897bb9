package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/cleanup"
)

func TestAReasonReadsWellAfterANumber(t *testing.T) {
	for reason, want := range map[string]string{
		"is suspended":                        "2 suspended",
		"is owned by Pod web":                 "2 owned by Pod",
		"has not finished":                    "2 not finished",
		"has not been tried by a scheduler":   "2 not tried by a scheduler",
		"has no TTL label or annotation":      "2 without TTL label or annotation",
		"has nothing to strip":                "2 with nothing to strip",
		"its Job build has not finished":      "2 because of the Job",
		"an upgrade is under way: Job a runs": "2 where an upgrade is under way",
		"it was cordoned by hand":             "2 where it was cordoned by hand",
		"the selector does not select it":     "2 where the selector does not select it",
		"no owner is on record":               "2 where no owner is on record",
	} {
		kept := keptReasons{}
		kept.add(cleanup.Keep("%s", reason))
		kept.add(cleanup.Keep("%s", reason))
		assert.Equal(t, want, kept.describe(&cleanup.Report{Counts: map[cleanup.Outcome]int{cleanup.Kept: 2}}))
	}
}
