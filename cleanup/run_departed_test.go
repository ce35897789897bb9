package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADepartedObjectIsReportedInFull(t *testing.T) {
	record := newRecorder(t.Context(), origin{step: "first", rule: "stale", cluster: "east"}, false, nil)
	record.cascade = Background
	res := &result{
		ref: Ref{"v1", "PersistentVolumeClaim", "shop", "data", "uid"}, verdict: Match("is old").WithGrade(Proven).WithCascade(Orphan), aside: "its data goes",
		created: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC), bytes: 1 << 30, owner: "team-a", write: writeResult{changed: true, notes: []string{"noted"}},
	}
	require.True(t, record.track(res))
	record.settle(t.Context(), res, Deleted, "")
	require.Empty(t, record.results)

	assert.False(t, record.track(&result{ref: res.ref}), "it was selected twice")
	report := record.report()
	assert.Equal(t, []Entry{record.entryOf(res)}, report.Entries)
	assert.True(t, report.written.Has("uid"))
	assert.Equal(t, Orphan, report.cascades["uid"])
	assert.Contains(t, report.handled, stepObject{"first", "uid"})
}
