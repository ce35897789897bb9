package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Delete is the Deleter that deletes.
type Delete struct {
	// Cascade is required.
	Cascade Cascade
	// GracePeriod is how long a Pod gets to stop, rounded up to seconds. Zero leaves the Pod's own
	// period; [Immediately] removes it without waiting for its node.
	GracePeriod time.Duration
	// ByUID is for objects that change too often to be deleted at the version that was judged. After one
	// conflict the DELETE is conditional on the UID alone, so a keep mark set in that instant is missed.
	// The verdict must rest on what cannot change: [Everything], [Name], [Is] and [OlderThan].
	ByUID bool
}

// Needs implements [Stage].
func (d Delete) Needs() (Needs, error) {
	if !d.Cascade.takesDependants() && d.Cascade != Orphan {
		return Needs{}, fmt.Errorf("the cascade is %q: choose Background, Foreground or Orphan", d.Cascade)
	}
	if d.GracePeriod < 0 {
		return Needs{}, fmt.Errorf("the grace period %s is negative", d.GracePeriod)
	}
	return Needs{Deletes: d.Cascade, byUID: d.ByUID, rehearse: d.Delete}, nil
}

// Delete implements [Deleter].
func (d Delete) Delete(ctx context.Context, target *Target) error { return target.Delete(ctx, d) }

func (d Delete) graceSeconds() *int64 {
	switch d.GracePeriod {
	case 0:
		return nil
	case Immediately:
		return new(int64(0))
	}
	return new(int64((d.GracePeriod-1)/time.Second) + 1)
}

// Then runs Deleters one after another on each object, such as a patch and then a delete. Each
// write is conditional on the result of the one before, and the first failure ends the chain.
func Then(deleters ...Deleter) Deleter { return chain(slices.Clone(deleters)) }

type chain []Deleter

func (c chain) Needs() (Needs, error) {
	if len(c) == 0 {
		return Needs{}, errors.New("a Then has no deleters")
	}
	needs, err := NeedsOf(c...)
	needs.rehearse = c.Delete
	return needs, err
}

func (c chain) Delete(ctx context.Context, target *Target) error {
	for _, deleter := range c {
		if err := target.call(ctx, deleter); err != nil {
			return err
		}
	}
	return nil
}

// ServerDryRun makes the whole run a dry run on the server, wherever it stands among the Deleters:
// the server checks permissions, preconditions and admission, and changes nothing. What it accepts
// is reported as [Planned]. Nothing is saved, and no warning is posted.
//
// A Deleter of your own is not called, unless it is wrapped in [DryRunSafe]. The Deleter that it
// wraps is checked in its place, or else a plain DELETE if it deletes.
func ServerDryRun(deleter Deleter) Deleter { return serverDryRun{deleter} }

type serverDryRun struct{ deleter Deleter }

func (s serverDryRun) Needs() (Needs, error) {
	needs, err := NeedsOf(s.deleter)
	needs.ServerDryRun = true
	return needs, err
}

func (s serverDryRun) Delete(ctx context.Context, target *Target) error {
	if !target.dryRun {
		return errUndeclared("ServerDryRun")
	}
	return target.call(ctx, s.deleter)
}

func errUndeclared(what string) error {
	return fmt.Errorf("a Deleter wraps a %s, and does not return its Needs", what)
}

// DryRunSafe declares that a Deleter changes nothing but through its [Target], or asks [Target.DryRun] first, so that
// [ServerDryRun] may call it.
func DryRunSafe(deleter Deleter) Deleter { return dryRunSafe{deleter} }

type dryRunSafe struct{ Deleter }

func (d dryRunSafe) Needs() (Needs, error) {
	needs, err := NeedsOf(d.Deleter)
	if err == nil {
		needs.rehearse = d.Delete
	}
	return needs, err
}

// call runs a Deleter, or in a dry run what it declares to be free of side effects.
func (t *Target) call(ctx context.Context, deleter Deleter) error {
	if !t.dryRun {
		return deleter.Delete(ctx, t)
	}
	needs, err := deleter.Needs()
	switch {
	case err != nil:
		return err
	case needs.rehearse != nil:
		return needs.rehearse(ctx, t)
	}
	t.result.note("a Deleter that may have side effects was not run")
	if t.result.advance(skipped); needs.Deletes == "" {
		return nil
	}
	return t.Delete(ctx, Delete{Cascade: needs.Deletes})
}

// firstBackoff lets a cache catch up, or a server error pass, such as from a webhook that was
// deleted a moment ago.
const firstBackoff = 50 * time.Millisecond
