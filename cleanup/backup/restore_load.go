package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// saved is all that a backup has of one UID, and what the restore has made of it.
type saved struct {
	// record is the last deletion or, if there was none, the last patch.
	record
	patches []record
	// matched is true if a pipeline wrote to the object itself.
	matched, chosen bool
	level           int

	// live is the object that has its name now. In a dry run it is what would be created.
	live    *unstructured.Unstructured
	outcome cleanup.Outcome
	notes   []string
	err     error
}

func (s *saved) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *saved) owners() []metav1.OwnerReference {
	if s.Object == nil {
		return nil
	}
	return s.Object.GetOwnerReferences()
}

func invalid(format string, args ...any) []error {
	return []error{fmt.Errorf("%w: %w", cleanup.ErrInvalid, fmt.Errorf(format, args...))}
}

func (r Restore) load() (chosen []*saved, byUID map[types.UID]*saved, errs []error) {
	selector, err := labels.Parse(r.Labels)
	if err != nil {
		return nil, nil, invalid("label selector %q: %w", r.Labels, err)
	}
	records, errs := r.read()
	byUID = map[types.UID]*saved{}
	newest := map[cleanup.Ref]*saved{} // by resource, namespace and name
	var all []*saved
	for _, rec := range records {
		s := byUID[rec.UID]
		if s == nil {
			s = &saved{}
			byUID[rec.UID], all = s, append(all, s)
		}
		err := rec.decrypt(r.Identities)
		if rec.Action == patched {
			s.patches = append(s.patches, rec)
		}
		if rec.Action != patched || s.Action == "" || s.Action == patched {
			s.record, s.err = rec, err
		}
		s.matched, newest[nameKey(rec)] = s.matched || rec.Action != cascaded, s
	}

	named := make([]bool, len(r.Objects))
	wanted := func(s *saved) bool {
		byName := len(r.Objects) == 0
		for i, object := range r.Objects {
			if s.isNamed(object) {
				byName, named[i] = true, true
			}
		}
		return byName && (s.Object == nil || selector.Matches(labels.Set(s.Object.GetLabels())))
	}
	for _, s := range all {
		inNamespaces := len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, s.Namespace) ||
			(s.Resource == cleanup.Namespaces && slices.Contains(r.Namespaces, s.Name))
		cause := byUID[s.Cause]
		if inNamespaces && newest[nameKey(s.record)] == s && (wanted(s) || (cause != nil && cause.Object != nil && wanted(cause))) {
			s.chosen, chosen = true, append(chosen, s)
		}
	}
	if i := slices.Index(named, false); i >= 0 && len(errs) == 0 {
		return nil, nil, invalid("the backup has no %q: name an object as KIND/NAME", r.Objects[i])
	}
	switch {
	case len(chosen) > 0 || len(errs) > 0:
	case len(all) == 0:
		errs = invalid("the backup is empty")
	default:
		errs = invalid("none of the backup's %s fits", phrase.Count(len(all), "object"))
	}
	return chosen, byUID, errs
}

func nameKey(r record) cleanup.Ref {
	return cleanup.Ref{Kind: string(r.Resource), Namespace: r.Namespace, Name: r.Name}
}

func (s *saved) isNamed(object string) bool {
	kind, name, _ := strings.Cut(object, "/")
	parsed, err := kubeapi.ParseName(kind)
	if known, unknown := kubeapi.Guess(parsed); err == nil && unknown == nil && known.String() == string(s.Resource) {
		kind = s.Kind
	}
	plural, _, _ := strings.Cut(string(s.Resource), ".")
	return name == s.Name && (strings.EqualFold(kind, s.Kind) || strings.EqualFold(kind, plural))
}

// read returns the chosen run's and cluster's records, oldest first.
func (r Restore) read() (records []record, errs []error) {
	names, err := r.files()
	if err != nil {
		return nil, invalid("%w", err)
	}
	var otherClusters []string
	for _, name := range names {
		file, err := r.From.Open(name)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		found, damage := readRecords(name, file)
		errs = append(errs, damage...)
		_ = file.Close() // it was only read
		for _, rec := range found {
			if rec.Cluster == "" || rec.Cluster == r.ClusterName {
				records = append(records, rec)
			} else if !slices.Contains(otherClusters, rec.Cluster) {
				otherClusters = append(otherClusters, rec.Cluster)
			}
		}
	}
	if len(records) == 0 && len(otherClusters) > 0 {
		return nil, invalid("the backup is of several clusters: choose one of %q", otherClusters)
	}
	slices.SortStableFunc(records, func(a, b record) int { return a.Time.Compare(b.Time) })
	return records, errs
}

func (r Restore) files() (names []string, _ error) {
	if r.From == nil {
		return nil, errors.New("there is no backup to read")
	}
	if r.File != "" && r.RunName != "" {
		return nil, errors.New("choose a file or a run, not both")
	} else if r.File != "" {
		return []string{r.File}, nil
	}
	files, err := fs.ReadDir(r.From, ".")
	if err != nil {
		return nil, err
	}
	byRun := map[string][]string{}
	for _, file := range files {
		if parts := fileName.FindStringSubmatch(file.Name()); parts != nil {
			byRun[parts[1]], names = append(byRun[parts[1]], file.Name()), append(names, file.Name())
		}
	}
	switch runs := slices.Sorted(maps.Keys(byRun)); {
	case len(runs) == 0:
		return nil, errors.New("the folder has no backup files")
	case r.RunName == "latest":
		return byRun[runs[len(runs)-1]], nil
	case r.RunName != "" && byRun[r.RunName] == nil:
		slices.Reverse(runs)
		return nil, fmt.Errorf("there is no run %q, but %s", r.RunName, phrase.Some(runs))
	case r.RunName != "":
		return byRun[r.RunName], nil
	}
	return names, nil
}
