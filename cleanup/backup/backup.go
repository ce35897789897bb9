package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Backup saves what pipelines are about to delete or patch. Several can share one Store.
type Backup struct {
	Store Store
	// Recipients are who can read the Secrets. Without any, a Secret is not touched, and neither is
	// an object whose cascade would take one, unless PlainSecrets is set.
	Recipients   []age.Recipient
	PlainSecrets bool

	journal journal
}

// Wrap has a pipeline save first. It fits [cleanup.Task]'s Wrap. A warning is not saved, but what follows it is.
func (b *Backup) Wrap(pipeline cleanup.Pipeline) cleanup.Pipeline {
	if warn, ok := pipeline.Deleter.(cleanup.Warn); ok {
		warn.Deleter = b.Deleter(warn.Deleter)
		pipeline.Deleter = warn
	} else {
		pipeline.Deleter = b.Deleter(pipeline.Deleter)
	}
	return pipeline
}

// Deleter saves before each of another Deleter's writes. If that deletes, it needs to list every kind.
func (b *Backup) Deleter(inner cleanup.Deleter) cleanup.Deleter {
	return cleanup.DryRunSafe(saving{b, inner})
}

// Close ends a run and returns its name, which is empty if nothing was saved. A later write starts another run.
func (b *Backup) Close() (run string, err error) { return b.journal.close() }

type saving struct {
	*Backup
	inner cleanup.Deleter
}

func (s saving) Needs() (cleanup.Needs, error) {
	needs, err := cleanup.NeedsOf(s.inner)
	if err == nil && s.Store == nil {
		err = errors.New("the Backup has no Store")
	}
	deletes := needs.Deletes != "" || needs.Evicts
	if deletes || needs.RemovesFinalizers {
		needs.Lists = append(needs.Lists, cleanup.Read{Resource: cleanup.AnyResource})
	}
	// As a predicate, this shows in a dry run too.
	var foresight cleanup.Predicate = cleanup.PredicateFunc(func(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		if s.refuses(item) {
			return cleanup.Protect("%v", errPlainSecret)
		}
		if loss := lossOf(item); loss != "" && deletes {
			return cleanup.Match("a restore cannot bring back %s", loss)
		}
		return cleanup.Match("")
	})
	if needs.Applies != nil {
		foresight = cleanup.All(needs.Applies, foresight)
	}
	needs.Applies = foresight
	return needs, err
}

var errPlainSecret = errors.New("a Secret is not saved unencrypted: give the backup a recipient, or allow plain text")

func (b *Backup) refuses(item cleanup.Item) bool {
	return item.Resource() == cleanup.Secrets && len(b.Recipients) == 0 && !b.PlainSecrets
}

// lossOf says what goes with an object and is not in the API server.
func lossOf(item cleanup.Item) string {
	switch item.Resource() {
	case cleanup.PersistentVolumeClaims, cleanup.PersistentVolumes:
		return "its data, unless the volume's reclaim policy is Retain"
	case cleanup.Namespaces:
		return "its finished Pods, nor the data of volumes that are not retained"
	case cleanup.Pods:
		return "its logs and files, nor the Pod once it has finished"
	case cleanup.Jobs:
		return "its Pods and their logs"
	}
	finalizers := slices.DeleteFunc(slices.Clone(item.Object().GetFinalizers()), isCollectorFinalizer)
	if len(finalizers) > 0 {
		return "what finalizer " + strings.Join(finalizers, ", ") + " removes"
	}
	return ""
}

func (s saving) Delete(ctx context.Context, target *cleanup.Target) error {
	var judged cleanup.Item
	deletionSaved := false
	return target.Delegate(ctx, s.inner, func(ctx context.Context, write cleanup.Write) (err error) {
		if judged.Object() == nil {
			if judged, err = target.Full(ctx); err != nil {
				return err
			}
		}
		if write.Cascade != "" && deletionSaved {
			return nil
		}
		if err := s.save(ctx, target, judged, write); err != nil {
			return fmt.Errorf("not touched, since its backup failed: %w", err)
		}
		deletionSaved = deletionSaved || write.Cascade != ""
		return nil
	})
}

// save writes the object last, so that a record of it proves that its dependants were saved.
func (b *Backup) save(ctx context.Context, target *cleanup.Target, judged cleanup.Item, write cleanup.Write) error {
	ends := map[*part]position{}
	add := func(item cleanup.Item, r record) error {
		if b.refuses(item) {
			return fmt.Errorf("%s would go with it, and %w", item.Ref(), errPlainSecret)
		}
		var err error
		if r.Object, err = cleanup.As[*unstructured.Unstructured](item); err != nil {
			return err
		}
		r.Ref, r.Resource, r.Time, r.Cluster = item.Ref(), item.Resource(), time.Now().UTC(), write.Cluster
		if r.Resource == cleanup.Secrets && len(b.Recipients) > 0 {
			if err := r.encrypt(b.Recipients); err != nil {
				return err
			}
		}
		data, err := r.encode()
		if err != nil {
			return err
		}
		end, err := b.journal.append(b.Store, data)
		ends[end.part] = end
		return err
	}

	own := record{Action: patched, Subresource: write.Subresource, content: content{Patch: write.Patch}}
	if write.Cascade != "" {
		own = record{Action: deleted}
	}
	if endsDeletion := judged.Object().GetDeletionTimestamp() != nil && bytes.Contains(write.Patch, []byte(`"finalizers"`)); endsDeletion || write.Cascade != "" {
		for item, err := range target.Dependants(ctx) {
			if err == nil && item.Resource() != "events" {
				err = add(item, record{Action: cascaded, Cause: judged.Ref().UID})
			}
			if err != nil {
				return err
			}
		}
	}
	if err := add(judged, own); err != nil {
		return err
	}
	for _, end := range ends {
		if err := b.journal.sync(end); err != nil {
			return err
		}
	}
	return nil
}
