package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// Precondition is a fact about the cluster that must hold before a [Sequence] writes.
type Precondition struct {
	// Scope is where the check's reads go, unless they say otherwise.
	Scope Scope
	// Needs declares those reads.
	Needs Needs
	// Check lets the sequence go on with a Match. A Keep refuses it, and Unknown stops it as a failure.
	Check func(context.Context, *Pass) Verdict
}

// Absent is the precondition that a read finds nothing. The read must name its namespace or be
// cluster-wide. The reason says what finding something would mean.
func Absent(read Read, reason string) Precondition {
	scope := Scope{}
	if read.Namespace != "" || read.ClusterWide {
		scope = WholeCluster()
	}
	return Precondition{Scope: scope, Needs: Needs{Lists: []Read{read}}, Check: func(ctx context.Context, pass *Pass) Verdict {
		for item, err := range pass.List(ctx, read) {
			if err != nil {
				return Unknown("%v", err)
			}
			return Keep("%s exists: %s", item.ref, reason)
		}
		return Match("there are no such %s", read.Resource)
	}}
}

func (c Precondition) validate() error {
	err := cmp.Or(c.Scope.validate(), c.Needs.validate())
	if c.Check == nil || c.Needs.writes() || len(c.Needs.Selects) > 0 {
		err = errors.New("it needs a Check, and may only list and get")
	}
	if err != nil {
		return invalid(fmt.Errorf("precondition: %w", err))
	}
	return nil
}

func (c Precondition) check(ctx context.Context, cluster *Cluster) error {
	record := newRecorder(ctx, "", true, nil)
	pass, err := Pipeline{Scope: c.Scope}.openPass(ctx, cluster, c.Needs, record, false)
	if err != nil {
		return err
	}
	var verdict Verdict
	if err := recovered("precondition", func() { verdict = c.Check(ctx, pass) }); err != nil {
		return err
	}
	switch failedReads := record.report(pass.Now()).Err(); {
	case verdict.IsKeep():
		return refused(errors.New(verdict.Reason()))
	case verdict.IsUnknown():
		return fmt.Errorf("a precondition could not be checked: %s", verdict.Reason())
	case failedReads != nil:
		return fmt.Errorf("a precondition could not be checked: %w", failedReads)
	}
	return nil
}
