package ttl_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/ttl"
)

type content = map[string]any

func (w world) workflows(statuses map[string]content) {
	for name, status := range statuses {
		workflow := kubetest.Custom("example.com/v1", "Workflow", w.ns, name)
		workflow.Object["status"] = status
		workflow.SetLabels(pairs{"kubesweep.io/ttl": "1d"})
		w.Create(w.t, workflow)
	}
}

func stamp(age time.Duration) string { return time.Now().Add(-age).Format(time.RFC3339) }

func TestAClockOnAField(t *testing.T) {
	w := newWorld(t)
	w.workflows(map[string]content{
		"old": {"finishedAt": stamp(2 * day)}, "new": {"finishedAt": stamp(time.Hour)}, "running": {"finishedAt": nil},
		"number": {"finishedAt": int64(5)}, "epoch": {"finishedAt": "1970-01-01T00:00:00Z"},
	})
	const absent = "unknown: has no RFC 3339 time in status.finishedAt"
	w.expect("workflows", ttl.After(day, ttl.Since{Field: "status.finishedAt"}), pairs{
		"old": "deleted: status.finishedAt was 2d", "new": "kept: .* due in", "running": absent, "number": absent, "epoch": "unknown: .*no record",
	})
}

func TestATTLRunsOnAConditionsClock(t *testing.T) {
	w := newWorld(t)
	done := func(status, at string) content {
		return content{"conditions": []any{"junk", content{"type": "Done", "status": status, "lastTransitionTime": at}}}
	}
	w.workflows(map[string]content{
		"old": done("True", stamp(2*day)), "new": done("True", stamp(time.Hour)), "running": done("False", stamp(9*day)), "undated": done("True", ""), "fresh": {},
	})
	w.expect("workflows", ttl.Marks{Since: ttl.Since{Condition: "Done"}}, pairs{
		"old": "deleted: condition Done became True 2d", "new": "kept: .*runs out in", "running": "kept: condition Done is False",
		"undated": "unknown: .*no record", "fresh": "unknown: has no condition Done",
	})
}

func TestAConditionOfAnOlderGenerationStartsNoClock(t *testing.T) {
	workflow := kubetest.Custom("example.com/v1", "Workflow", "ci", "rerun")
	workflow.SetGeneration(2)
	workflow.Object["status"] = content{"conditions": []any{content{"type": "Done", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z", "observedGeneration": int64(1)}}}
	assert.Equal(t, "unknown: condition Done describes an older generation", judge(t, ttl.After(cleanup.Immediately, ttl.Since{Condition: "Done"}), workflow).String())
}

func TestAFieldsLastKeyMayHoldDots(t *testing.T) {
	object := withTTL(nil, pairs{"example.com/last.used": "2026-03-10T09:00:00+01:00"})
	assert.Equal(t, noon.Add(20*time.Hour), judge(t, ttl.After(day, ttl.Since{Field: ".metadata.annotations.example.com/last.used"}), object).Until().UTC())
}
