package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Backup saves what pipelines are about to delete or patch. Several can share one Store.
type Backup struct {
	Store Store
	// Recipients are who can read the objects: all but their identities is encrypted. Without any, a
	// Secret is not touched, and neither is an object whose cascade would take one, unless PlainSecrets is set.
	Recipients   []age.Recipient
	PlainSecrets bool
	// Keep is how long a volume that a deletion would destroy is retained: 7 days if zero. If it is
	// set, a run also frees the volumes of the Store's older runs. [Expire] removes their files.
	Keep time.Duration
	// SkipVolumes retains no volume, and lets its data go with its claim.
	SkipVolumes bool
	// Context is the kubeconfig context in use, for the commands that a [History] gives.
	Context string

	journal   journal
	encrypter encrypter
}

// Wrap has a pipeline save first. It fits [cleanup.Task]'s Wrap. A warning is not saved, but what follows it is.
// A pipeline that deletes then needs to list every kind.
func (b *Backup) Wrap(pipeline cleanup.Pipeline) cleanup.Pipeline {
	pipeline.Deleter = saving{pipeline.Deleter, b}
	return pipeline
}

// Close ends a run and returns its name, which is empty if nothing was saved. A later write starts another run.
func (b *Backup) Close() (run string, err error) {
	b.encrypter.forget()
	return b.journal.close()
}

// saving declares itself as the run's Saver.
type saving struct {
	cleanup.Deleter
	*Backup
}

func (s saving) Needs() (cleanup.Needs, error) {
	needs, err := cleanup.NeedsOf(s.Deleter)
	switch {
	case err != nil:
	case s.Store == nil:
		err = errors.New("the Backup has no Store")
	case s.Keep < 0:
		err = errors.New("the time to keep a backup is negative")
	case len(s.Recipients) > 1 && !goTogether(s.Recipients):
		err = errors.New("the backup's recipients cannot be combined: give only post-quantum keys (age1pq1…), or only classic ones")
	}
	const week = 7 * 24 * time.Hour
	if needs.Savers = append(needs.Savers, s); !s.SkipVolumes {
		needs.Retention = &cleanup.Retention{Period: cmp.Or(s.Keep, week), Run: s.journal.name, Expired: s.hasExpired}
		needs.Whole = append(needs.Whole, cleanup.PersistentVolumes)
	}
	return needs, err
}

// hasExpired is false for another folder's run, and for the one that is being written.
func (b *Backup) hasExpired(run string) bool {
	if b.Keep == 0 || run == b.journal.name() || !beganBefore(run, time.Now().Add(-b.Keep)) {
		return false
	}
	_, err := fs.Stat(b.Store, run+".jsonl")
	return err == nil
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
	for _, ref := range slices.Concat(dependants, []cleanup.Ref{item.Ref()}) {
		if isCore(ref, "PersistentVolumeClaim") && s.SkipVolumes && (deletes || ref != item.Ref()) {
			claims = append(claims, ref.String())
		}
	}
	if slices.Sort(claims); len(claims) > 0 {
		losses = append(losses, "the data of "+phrase.Some(claims)+", unless the volume's reclaim policy is Retain")
	}
	if len(losses) == 0 {
		return cleanup.Match(""), nil
	}
	return cleanup.Match("a restore cannot bring back %s", strings.Join(losses, ", nor ")), nil
}

// lossOf says what goes with an object and is not in the API server.
func lossOf(item cleanup.Item) string {
	switch item.Resource() {
	case cleanup.PersistentVolumeClaims, cleanup.PersistentVolumes: // the run says what becomes of their data
		return ""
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

func (b *Backup) headerOf(item cleanup.Item, write cleanup.Write, action Action) header {
	return header{
		Ref: item.Ref(), Resource: item.Resource(), Action: action, Time: time.Now().UTC(),
		Cluster: write.Cluster, Origin: write.Origin, Context: b.Context, Task: write.Task, Step: write.Step, PartOf: write.PartOf,
	}
}

// Cancel is not synced, and may fail: without it the write only counts as one that may have been made.
func (s saving) Cancel(write cleanup.Write, object cleanup.Item) {
	var line bytes.Buffer
	if (record{header: s.headerOf(object, write, cancelled)}).encodeTo(&line) == nil {
		_ = s.journal.note(s.Store, line.Bytes())
	}
}

// buffers spare each record three copies that the garbage collector would have to free.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Save writes the object last, so that a record of it proves that its dependants were saved.
func (s saving) Save(_ context.Context, write cleanup.Write, object cleanup.Item, dependants iter.Seq2[cleanup.Item, error]) error {
	ends := map[*part]position{}
	add := func(item cleanup.Item, r record) error {
		if s.refuses(item.Ref()) {
			return fmt.Errorf("%s would go with it, and %w", item.Ref(), errPlainSecret)
		}
		whole, err := cleanup.As[*unstructured.Unstructured](item)
		if err != nil {
			return err
		}
		buffer, _ := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(buffer)
		if r.Object = whole.Object; len(s.Recipients) > 0 {
			if err := s.encrypter.encrypt(&r, s.Recipients, buffer); err != nil {
				return err
			}
		}
		if err := r.encodeTo(buffer); err != nil {
			return err
		}
		end, err := s.journal.append(s.Store, buffer.Bytes())
		ends[end.part] = end
		return err
	}

	for item, err := range dependants {
		if err == nil {
			dependant := record{header: s.headerOf(item, write, Cascaded)}
			dependant.Cause, dependant.Retained = object.Ref().UID, item.Resource() == cleanup.PersistentVolumes && !s.SkipVolumes
			err = add(item, dependant)
		}
		if err != nil {
			return err
		}
	}
	own := record{header: s.headerOf(object, write, Deleted)}
	if own.Reason = write.Reason; write.Cascade == "" {
		own.Action, own.Subresource, own.Patch = Patched, write.Subresource, write.Patch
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
