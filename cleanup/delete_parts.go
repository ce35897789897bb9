package cleanup

import (
	"context"
	"time"
)

// whole is a match whose parts a [Dismantle] removes first, with the settings that they inherit.
type whole struct {
	item     Item
	pass     *Pass
	cluster  *Cluster
	task     string
	ownerKey string
	workers  int
	// strict is true under a [CascadeGuard].
	strict bool
	// waited is set in a Watch, whose other objects must not wait for these parts. It says how long they have been going.
	waited func() time.Duration
}

// plannedParts are the parts of one match. If remove fails, the match must stay.
type plannedParts struct {
	plan   *Report
	remove func(context.Context, Limit) (*Report, error)
	// limit holds them to the number that the run's own limit has counted.
	limit Limit
}

// partsGrants cover any kind, since only the cluster can tell what the parts are. A run asks for
// just those that it turns out to need.
func (n Needs) partsGrants(scope Scope, guarded bool) grants {
	if n.planParts == nil {
		return nil
	}
	parts := Needs{Selects: []Read{{Resource: AnyResource}}, Deletes: Background, Savers: n.Savers, Retention: n.Retention, strict: n.strict}
	direct, _ := parts.grants(scope, Read.guess) // AnyResource always resolves
	parts.Selects = append(parts.Selects, Read{Resource: PersistentVolumeClaims})
	_, useful := parts.dependantGrants(scope, guarded)
	return append(direct, useful...)
}
