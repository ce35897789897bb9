package backup

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// History says what a backup's runs took, and why. It needs no cluster and no key.
type History struct {
	// From holds the files, and File names the only one to read, if it is set.
	From fs.FS
	File string
	// The others narrow it, if they are set. Object is KIND/NAME.
	RunName, Object string
	Namespaces      []string
	Since           time.Time
}

// Run is one run of a program with a backup.
type Run struct {
	Name    string   `json:"name"`
	Changes []Change `json:"changes"`
}

// Change is what a run did to one object. A backup of version 1 does not have Task, Reason or User.
type Change struct {
	cleanup.Ref
	Resource cleanup.Resource `json:"resource"`
	Time     time.Time        `json:"time"`
	Action   Action           `json:"action"`
	// Task is the rule or program, and User who it acted as.
	Task   string `json:"task,omitempty"`
	Reason string `json:"reason,omitempty"`
	User   string `json:"user,omitempty"`
	// Cluster is its name in a [cleanup.Fleet], and Context is the Backup's.
	Cluster   string `json:"cluster,omitempty"`
	Context   string `json:"context,omitempty"`
	Encrypted bool   `json:"encrypted"`
}

// Read returns the runs that changed something, oldest first. With an error for damaged lines, it also returns the rest.
func (h History) Read() (runs []Run, _ error) {
	files, err := openFolder(h.From, h.File)
	if err != nil {
		return nil, err
	}
	if kind, name, _ := strings.Cut(h.Object, "/"); h.Object != "" && (kind == "" || name == "") {
		return nil, invalid("name an object as KIND/NAME, not %q", h.Object)
	}
	names := files.runNames()
	if h.RunName != "" && h.RunName != AllRuns {
		names = []string{h.RunName}
	}
	var errs []error
	for _, name := range names {
		entries, damage := files.read(name)
		if changes := h.changesIn(entries); len(changes) > 0 {
			runs = append(runs, Run{entries[0].run, changes})
		}
		errs = append(errs, damage...)
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return a.Changes[0].Time.Compare(b.Changes[0].Time) })
	return runs, errors.Join(errs...)
}

// changesIn has each object once, by the gravest thing that happened to it.
func (h History) changesIn(entries []*entry) (changes []Change) {
	gravity := map[Action]int{Patched: 1, Cascaded: 2, Deleted: 3}
	gravest := map[types.UID]*entry{}
	for _, e := range entries {
		if earlier := gravest[e.UID]; earlier == nil || gravity[e.Action] >= gravity[earlier.Action] {
			gravest[e.UID] = e
		}
	}
	for _, e := range entries {
		if gravest[e.UID] != e || e.Time.Before(h.Since) || !e.isIn(h.Namespaces) || (h.Object != "" && !e.isNamed(h.Object)) {
			continue
		}
		reason := e.Reason
		if cause := gravest[e.Cause]; cause != nil {
			reason = strings.TrimSuffix("went with "+cause.String()+": "+cause.Reason, ": ")
		}
		changes = append(changes, Change{e.Ref, e.Resource, e.Time, e.Action, e.Task, reason, e.Origin.User, e.Cluster, cmp.Or(e.Context, e.Cluster), e.encryption != unencrypted})
	}
	return changes
}

// isIn counts a Namespace as in itself.
func (h header) isIn(namespaces []string) bool {
	return len(namespaces) == 0 || slices.Contains(namespaces, h.Namespace) || (h.Resource == cleanup.Namespaces && slices.Contains(namespaces, h.Name))
}

// isNamed takes KIND/NAME, with any name of the kind that is known without a cluster.
func (h header) isNamed(object string) bool {
	kind, name, _ := strings.Cut(object, "/")
	if name != h.Name {
		return false
	}
	if parsed, err := kubeapi.ParseName(kind); err == nil {
		if known, err := kubeapi.Guess(parsed); err == nil && known.String() == string(h.Resource) {
			return true
		}
	}
	plural, group, _ := strings.Cut(string(h.Resource), ".")
	return slices.ContainsFunc([]string{h.Kind, plural, h.Kind + "." + group, string(h.Resource)}, func(own string) bool { return strings.EqualFold(kind, own) })
}
