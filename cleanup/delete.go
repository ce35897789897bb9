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
}

// Needs implements [Stage].
func (d Delete) Needs() (Needs, error) {
	if !d.Cascade.takesDependants() && d.Cascade != Orphan {
		return Needs{}, fmt.Errorf("the cascade is %q: choose Background, Foreground or Orphan", d.Cascade)
	}
	if d.GracePeriod < 0 {
		return Needs{}, fmt.Errorf("the grace period %s is negative", d.GracePeriod)
	}
	return Needs{Deletes: d.Cascade}, nil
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
	return NeedsOf(c...)
}

func (c chain) Delete(ctx context.Context, target *Target) error {
	for _, deleter := range c {
		if err := target.call(ctx, deleter); err != nil {
			return err
		}
	}
	return nil
}

// ServerDryRun sends a Deleter's writes as dry runs: the server checks permissions, preconditions
// and admission, and changes nothing. What it accepts is reported as [Planned].
//
// A Deleter of your own is not called, unless it is wrapped in [DryRunSafe]. If it deletes, a plain
// DELETE is checked in its place.
func ServerDryRun(deleter Deleter) Deleter { return serverDryRun{deleter} }

type serverDryRun struct{ deleter Deleter }

func (s serverDryRun) Needs() (Needs, error) { return NeedsOf(s.deleter) }

func (s serverDryRun) Delete(ctx context.Context, target *Target) error {
	defer func(before bool) { target.dryRun = before }(target.dryRun)
	target.dryRun = true
	return target.call(ctx, s.deleter)
}

// DryRunSafe declares that a Deleter changes nothing but through its [Target], or asks [Target.DryRun] first, so that
// [ServerDryRun] may call it.
func DryRunSafe(deleter Deleter) Deleter { return dryRunSafe{chain{deleter}} }

type dryRunSafe struct{ chain }

func (d dryRunSafe) Delete(ctx context.Context, target *Target) error {
	return d.chain[0].Delete(ctx, target)
}

// call runs a Deleter, but in a dry run only one that is known to have no side effects. It goes by
// concrete types: a caller's Deleter that embeds one of ours would inherit any method or need.
func (t *Target) call(ctx context.Context, deleter Deleter) error {
	switch deleter.(type) {
	case Delete, *Delete, Evict, *Evict, Escalate, *Escalate, Scale, *Scale, Set, *Set, Strip, *Strip, Warn, *Warn, chain, serverDryRun, dryRunSafe:
		return deleter.Delete(ctx, t)
	}
	if !t.dryRun {
		return deleter.Delete(ctx, t)
	}
	t.result.note("a Deleter that may have side effects was not run")
	t.result.advance(skipped)
	needs, err := deleter.Needs()
	if err != nil || needs.Deletes == "" {
		return err
	}
	return t.Delete(ctx, Delete{Cascade: needs.Deletes})
}

// firstBackoff lets a cache catch up, or a server error pass, such as from a webhook that was
// deleted a moment ago.
const firstBackoff = 50 * time.Millisecond
