package backup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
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
// A pipeline that deletes then needs to list every kind.
func (b *Backup) Wrap(pipeline cleanup.Pipeline) cleanup.Pipeline {
	pipeline.Deleter = saving{pipeline.Deleter, b}
	return pipeline
}

// Close ends a run and returns its name, which is empty if nothing was saved. A later write starts another run.
func (b *Backup) Close() (run string, err error) { return b.journal.close() }

// saving declares itself as the run's Saver.
type saving struct {
	cleanup.Deleter
	*Backup
}

func (s saving) Needs() (cleanup.Needs, error) {
	needs, err := cleanup.NeedsOf(s.Deleter)
	if err == nil && s.Store == nil {
		err = errors.New("the Backup has no Store")
	}
	needs.Savers = append(needs.Savers, s)
	return needs, err
}

var errPlainSecret = errors.New("a Secret is not saved unencrypted: give the backup a recipient, or allow plain text")

func (b *Backup) refuses(ref cleanup.Ref) bool {
	return isCore(ref, "Secret") && len(b.Recipients) == 0 && !b.PlainSecrets
}

func isCore(ref cleanup.Ref, kind string) bool { return ref.APIVersion == "v1" && ref.Kind == kind }

func (s saving) Foresee(item cleanup.Item, deletes bool, dependants []cleanup.Ref) (cleanup.Verdict, error) {
	if s.refuses(item.Ref()) {
		return cleanup.Protect("%v", errPlainSecret), nil
	}
	if i := slices.IndexFunc(dependants, s.refuses); i >= 0 {
		return cleanup.Verdict{}, fmt.Errorf("%s would go with it, and %w", dependants[i], errPlainSecret)
	}
	var losses, claims []string
	if loss := lossOf(item); loss != "" && deletes {
		losses = append(losses, loss)
	}
	for _, ref := range dependants {
		if isCore(ref, "PersistentVolumeClaim") {
			claims = append(claims, ref.String())
		}
	}
	if slices.Sort(claims); len(claims) > 0 {
		losses = append(losses, "the data of "+phrase.Some(claims)+unlessRetained)
	}
	if len(losses) == 0 {
		return cleanup.Match(""), nil
	}
	return cleanup.Match("a restore cannot bring back %s", strings.Join(losses, ", nor ")), nil
}

const unlessRetained = ", unless the volume's reclaim policy is Retain"

// lossOf says what goes with an object and is not in the API server.
func lossOf(item cleanup.Item) string {
	switch item.Resource() {
	case cleanup.PersistentVolumeClaims, cleanup.PersistentVolumes:
		return "its data" + unlessRetained
	case cleanup.Namespaces:
		return "its finished Pods"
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

// Save writes the object last, so that a record of it proves that its dependants were saved.
func (s saving) Save(_ context.Context, write cleanup.Write, object cleanup.Item, dependants iter.Seq2[cleanup.Item, error]) error {
	ends := map[*part]position{}
	add := func(item cleanup.Item, r record) error {
		if s.refuses(item.Ref()) {
			return fmt.Errorf("%s would go with it, and %w", item.Ref(), errPlainSecret)
		}
		var err error
		if r.Object, err = cleanup.As[*unstructured.Unstructured](item); err != nil {
			return err
		}
		r.Ref, r.Resource, r.Time, r.Cluster = item.Ref(), item.Resource(), time.Now().UTC(), write.Cluster
		if r.Resource == cleanup.Secrets && len(s.Recipients) > 0 {
			if err := r.encrypt(s.Recipients); err != nil {
				return err
			}
		}
		data, err := r.encode()
		if err != nil {
			return err
		}
		end, err := s.journal.append(s.Store, data)
		ends[end.part] = end
		return err
	}

	for item, err := range dependants {
		if err == nil {
			err = add(item, record{Action: cascaded, Cause: object.Ref().UID})
		}
		if err != nil {
			return err
		}
	}
	own := record{Action: patched, Subresource: write.Subresource, content: content{Patch: write.Patch}}
	if write.Cascade != "" {
		own = record{Action: deleted}
	}
	if err := add(object, own); err != nil {
		return err
	}
	for _, end := range ends {
		if err := s.journal.sync(end); err != nil {
			return err
		}
	}
	return nil
}
