package backup

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/undo"
)

// saved is what a backup has of one UID, and what the restore has made of it. It holds no content.
type saved struct {
	// entry is the one of its records that it is restored from.
	*entry
	facts
	records []*entry
	edits   []edit
	chosen  bool
	// remade is true if the backup also has a later object of its name from the same run.
	remade bool
	level  int

	// seen is what the last survey found under its name, and unseen why it does not know.
	seen   *sighting
	unseen error
	// awaitsCollector is true if that is about to be collected, and must be replaced.
	awaitsCollector bool
	// reached is true once its level is done with it, and waiting while it lacks the links to later ones.
	reached atomic.Bool
	waiting bool
	// live is the object that has its place, as the restore left it.
	live placeholder

	outcome cleanup.Outcome
	notes   []string
	// err ends the work on it. flaw does not, and fails it all the same.
	err, flaw error
}

// facts are the little that must be known of a record's content before any object is restored.
type facts struct {
	owners []metav1.OwnerReference
	// mentions are the other saved UIDs in it, and needs those that must be right at its creation.
	mentions, needs []types.UID
	// claimPrefixes begin the names of a StatefulSet's claims, and volume is a claim's.
	claimPrefixes []string
	volume        string

	leftOut                                  string
	terminating, selected, isToken, finished bool
}

// placeholder is what is remembered of an object in the cluster.
type placeholder struct {
	uid     types.UID
	version string
	// digest is that of the data which the restore put there, or found to be the same.
	digest string
}

func (s *saved) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.notes, note) {
		s.notes = append(s.notes, note)
	}
}

// errVanished is no failure yet: the next round brings the object back.
var errVanished = errors.New("it was deleted again during the restore")

func (s *saved) fail(err error) {
	if !errors.Is(err, errVanished) {
		s.err = err
	}
}

func (s *saved) mended() {
	if s.outcome == cleanup.Kept {
		s.outcome = cleanup.Patched
	}
}

// wasOnlyPatched is false if the patch let a deletion end.
func (s *saved) wasOnlyPatched() bool { return s.Action == Patched && !s.terminating }

// holdsData is true of what a controller would make anew with other content.
func (s *saved) holdsData() bool {
	return slices.Contains([]cleanup.Resource{cleanup.PersistentVolumeClaims, cleanup.Secrets, cleanup.ConfigMaps}, s.Resource) &&
		!s.isToken && !evidence.IsInEveryNamespace(s.Resource, s.Name)
}

// takenBy names the rules and programs that matched the object itself. A sequence is asked for once, and needs no hold.
func (s *saved) takenBy() (tasks []string) {
	for _, e := range s.records {
		switch {
		case e.Action == Cascaded || e.Step != "":
		case e.Task == "":
			tasks = append(tasks, undo.AnyTask)
		default:
			tasks = append(tasks, e.Task)
		}
	}
	return tasks
}
