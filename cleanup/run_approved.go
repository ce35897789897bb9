package cleanup

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// approvals are the entries of a pipeline's Approved plan that are this rule's, on this cluster.
type approvals map[types.UID][]Entry

func (s *sweep) readApprovals() approvals {
	if s.Approved == nil {
		return nil
	}
	approved := approvals{}
	for _, entry := range s.Approved.Entries {
		if (entry.Outcome == Planned || entry.Outcome == Terminating) && entry.Action != withdrawsWarning && entry.Rule == s.rule &&
			(entry.Cluster == s.cluster.name || entry.Cluster == "" || s.cluster.name == "") {
			approved[entry.UID] = append(approved[entry.UID], entry)
		}
	}
	return approved
}

// allow goes by any step, since one step can make work for a later one that no plan shows.
func (a approvals) allow(uid types.UID, action Action) bool {
	for _, entry := range a[uid] {
		if entry.Action != changes || action == changes {
			return true
		}
	}
	return false
}

func (a approvals) inStep(uid types.UID, step string) (Ref, bool) {
	for _, entry := range a[uid] {
		if entry.Step == step {
			return entry.Ref, true
		}
	}
	return Ref{}, false
}

// holdToPlan keeps a match that was not approved, and gives an entry to what was and now stays.
func (s *sweep) holdToPlan(res *result) {
	if s.approved == nil {
		return
	}
	_, planned := s.approved.inStep(res.ref.UID, s.step)
	switch writes := res.outcome == "" && res.action != withdrawWarning; {
	case writes && s.isApproved(res):
	case writes && s.step != "": // the later steps must not take it along
		res.outcome, res.note, res.aside = Undecided, "but is not in the plan", ""
	case writes:
		*res = result{ref: res.ref, outcome: Kept, verdict: Verdict{decision: keep, reason: joinNotes(res.verdict.reason, "but is not in the plan"), reported: true}}
	case planned && res.outcome != Terminating && res.outcome != Planned:
		res.aside, res.verdict.reported = joinNotes(res.aside, "has changed since the plan"), true
	}
}

func (s *sweep) isApproved(res *result) bool {
	if parts := res.partsReport(); parts != nil {
		for uid := range parts.toWrite {
			if len(s.approved[uid]) == 0 {
				return false
			}
		}
	}
	return s.approved.allow(res.ref.UID, res.actionFor(s.needs.cascade()))
}

// reportMissedApprovals gives an entry to each object of the plan that the run has not come across.
func (s *sweep) reportMissedApprovals(ctx context.Context) {
	var missed []Ref
	for uid := range s.approved {
		if ref, planned := s.approved.inStep(uid, s.step); planned && !s.again && s.plan == nil && !s.record.tracks(uid) {
			missed = append(missed, ref)
		}
	}
	for found := range s.pass.lookUpAll(ctx, missed) {
		res, outcome := &result{ref: found.ref, verdict: Keep("was in the plan, but is no longer selected")}, Kept
		if found.gone() {
			res.verdict, outcome = Match("was in the plan"), AlreadyGone
		}
		if ctx.Err() == nil && s.record.track(res) {
			s.record.settle(ctx, res, outcome, "")
		}
	}
}
