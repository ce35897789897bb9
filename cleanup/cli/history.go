package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// pastRun and pastChange add the command that undoes each.
type (
	pastRun struct {
		Name    string       `json:"name"`
		Time    time.Time    `json:"time"`
		Restore string       `json:"restore"`
		Changes []pastChange `json:"changes"`
	}
	pastChange struct {
		backup.Change
		Restore string `json:"restore"`
	}
)

// PrintHistory prints the history of the backup at a path, with the commands that restore from it.
func (i Invocation) PrintHistory(path string, history backup.History) error {
	runs, damage := history.Read()
	if errors.Is(damage, cleanup.ErrInvalid) {
		return damage
	}
	out := bufio.NewWriter(i.Out) // its Flush reports any failure
	switch past := withCommands(route{name: i.name}.product(), path, history.File != "", runs); {
	case i.Structured:
		return errors.Join(damage, i.Encode(map[string][]pastRun{"runs": past}))
	case len(past) == 0:
		fmt.Fprintln(out, "The backup has no such change.")
	case history.Object != "" || history.RunName != "":
		writeChanges(out, past)
	default:
		writeRuns(out, i.name+" "+phrase.Shell(path), past)
	}
	return errors.Join(damage, out.Flush())
}

func withCommands(product, path string, isFile bool, runs []backup.Run) []pastRun {
	past := []pastRun{}
	for _, run := range runs {
		command := func(change backup.Change, object ...string) string {
			words := slices.Concat([]string{"restore", path}, object)
			if !isFile {
				words = append(words, "--run", run.Name)
			}
			if change.Context != "" {
				words = append(words, "--context", change.Context)
			}
			if change.Cluster != "" {
				words = append(words, "--cluster", change.Cluster)
			}
			return product + " " + phrase.Shell(words...)
		}
		listed := pastRun{Name: run.Name, Time: run.Changes[0].Time}
		ofClusters := sets.New[string]()
		for _, change := range run.Changes {
			object := []string{string(change.Resource) + "/" + change.Name}
			if change.Namespace != "" {
				object = append(object, "-n", change.Namespace)
			}
			listed.Changes = append(listed.Changes, pastChange{change, command(change, object...)})
			ofClusters.Insert(command(change))
		}
		listed.Restore = strings.Join(sets.List(ofClusters), " && ")
		past = append(past, listed)
	}
	return past
}

func writeRuns(out *bufio.Writer, command string, runs []pastRun) {
	rows := [][]string{{"RUN", "TIME", "DELETED", "DEPENDANTS", "PATCHED", "RULES", "OBJECTS"}}
	for _, run := range runs {
		counts := map[backup.Action]int{}
		var tasks, matched, dependants []string
		for _, change := range run.Changes {
			counts[change.Action]++
			if tasks = append(tasks, cmp.Or(change.Task, "-")); change.Action == backup.Cascaded {
				dependants = append(dependants, change.String())
			} else {
				matched = append(matched, change.String())
			}
		}
		rows = append(rows, []string{
			run.Name, run.Time.Format(time.RFC3339), strconv.Itoa(counts[backup.Deleted]), strconv.Itoa(counts[backup.Cascaded]), strconv.Itoa(counts[backup.Patched]),
			phrase.Some(slices.Compact(slices.Sorted(slices.Values(tasks)))), phrase.Some(append(matched, dependants...)),
		})
	}
	writeAligned(out, rows)
	fmt.Fprintf(out, "For the reasons, and the commands that restore: %s --run RUN\n", Escape(command))
}

func writeChanges(out *bufio.Writer, runs []pastRun) {
	rows, encrypted := [][]string{{"TIME", "ACTION", "KIND", "NAMESPACE", "NAME", "RULE", "USER", "REASON", "RESTORE"}}, false
	for _, run := range runs {
		for _, c := range run.Changes {
			encrypted = encrypted || c.Encrypted
			rows = append(rows, []string{
				c.Time.Format(time.RFC3339), string(c.Action), c.Kind, cmp.Or(c.Namespace, "-"), c.Name, cmp.Or(c.Task, "-"), cmp.Or(c.User, "-"), cmp.Or(c.Reason, "-"), c.Restore,
			})
		}
	}
	if writeAligned(out, rows); encrypted {
		fmt.Fprintln(out, "The backup is encrypted, so a restore also needs --identity KEY_FILE.")
	}
}
