package cleanup

import "context"

// protectSelf sets the outcome of a match that the program itself needs.
func (s *sweep) protectSelf(ctx context.Context, item Item, res *result) {
	switch needed, err := s.self.Include(ctx, s.pass.catalog(), item.resource, item.object); {
	case err != nil:
		res.outcome, res.note = Undecided, s.pass.reportFailure(ctx, err).Error()
	case !needed:
	case s.selfGoesLast && s.dryRun:
		res.outcome, res.note = Planned, "this program runs on it, so it goes last"
	default:
		res.outcome, res.note, res.spared = Protected, "this program runs on it", true
	}
}
