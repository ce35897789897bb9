package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
)

// WriteTable prints a report's entries as an aligned table, with each entry's dependants drawn
// beneath it, and ends with a one-line summary. Of the doubtful objects, likely litter and claims
// get a row each. The rest are counted, by namespace and by who may read them.
func WriteTable(out io.Writer, report *cleanup.Report) error {
	return tableStyle{}.write(out, report)
}

type tableStyle struct {
	listDoubtful bool
	whyKept      string
	// now, unless it is zero, adds each entry's owner, age and size.
	now time.Time
}

func isDoubtful(entry cleanup.Entry) bool { return entry.Grade == cleanup.Doubtful }

// split sets apart the doubtful entries that are only counted.
func (t tableStyle) split(entries []cleanup.Entry) (listed, counted []cleanup.Entry) {
	if !slices.ContainsFunc(entries, isDoubtful) { // a copy would double what a large run holds
		return entries, nil
	}
	for _, entry := range entries {
		notable := entry.Rank == cleanup.Likely || (entry.Rank == cleanup.Possible && (entry.Kind == "PersistentVolumeClaim" || entry.Bytes > 0))
		if !isDoubtful(entry) || notable || t.listDoubtful {
			listed = append(listed, entry)
		} else {
			counted = append(counted, entry)
		}
	}
	return listed, counted
}

func (t tableStyle) write(out io.Writer, report *cleanup.Report) error {
	listed, counted := t.split(tally.Ranked(report.Entries))
	buffered := bufio.NewWriter(out) // its Flush reports any failure
	dependants := t.writeEntries(buffered, listed)
	if len(counted) > 0 {
		if len(listed) > 0 {
			fmt.Fprintln(buffered)
		}
		writeDoubtful(buffered, counted)
	}

	for _, line := range describeVolumes(report) {
		fmt.Fprintln(buffered, line)
	}
	summary := summarize(report.Counts)
	doubtful := len(counted)
	for _, entry := range listed {
		if isDoubtful(entry) {
			doubtful++
		}
	}
	if t.whyKept != "" {
		summary += ": " + Escape(t.whyKept)
	} else if doubtful > 0 {
		summary += fmt.Sprintf(" (%d doubtful)", doubtful)
	}
	if dependants > 0 {
		summary += fmt.Sprintf("; %d more would go with them", dependants)
	}
	if len(report.Errors) > 0 {
		summary += fmt.Sprintf("; errors: %d", len(report.Errors))
	}
	if report.DryRun {
		summary += " (dry run: nothing was changed)"
	}
	fmt.Fprintln(buffered, summary)
	return buffered.Flush()
}

// writeEntries returns how many of the dependants that it drew would go.
func (t tableStyle) writeEntries(out *bufio.Writer, entries []cleanup.Entry) (dependants int) {
	if len(entries) == 0 {
		return 0
	}
	heading := []string{"CLUSTER", "RULE", "STEP", "OUTCOME", "GRADE", "KIND", "NAMESPACE", "NAME", "OWNER", "AGE", "SIZE", "REASON"}
	writeRows(out, heading, func(write func([]string)) {
		dependants = 0
		var row []string
		for _, entry := range entries {
			row = append(row[:0], entry.Cluster, entry.Rule, entry.Step, string(entry.Outcome), tally.Grade(entry))
			row = t.describe(row, entry)
			write(dashed(row))
			if entry.Outcome != cleanup.Protected {
				dependants += drawTree(write, "", "goes with ", entry.Ref, entry.Dependants)
			} else {
				drawTree(write, "", "would go with ", entry.Ref, entry.Dependants)
			}
		}
	})
	return dependants
}

func drawTree(write func([]string), indent, fate string, owner cleanup.Ref, branches []cleanup.Dependant) (drawn int) {
	for i, branch := range branches {
		fork, trunk := "├─ ", "│  "
		if i == len(branches)-1 {
			fork, trunk = "└─ ", "   "
		}
		reason := cmp.Or(branch.Reason, fate+owner.Kind+" "+owner.Name)
		write([]string{"", "", "", "", "", indent + fork + branch.Kind, cmp.Or(branch.Namespace, "-"), branch.Name, "", "", "", reason})
		drawn += 1 + drawTree(write, indent+trunk, fate, branch.Ref, branch.Dependants)
	}
	return drawn
}

// describe adds an entry's kind, namespace, name, owner, age, size and reason to a row.
func (t tableStyle) describe(row []string, entry cleanup.Entry) []string {
	if t.now.IsZero() {
		return append(row, entry.Kind, entry.Namespace, entry.Name, "", "", "", entry.Reason)
	}
	return append(row, entry.Kind, entry.Namespace, entry.Name, entry.Owner, tally.Age(entry, t.now), tally.Size(entry.Bytes), entry.Reason)
}

func writeDoubtful(out *bufio.Writer, entries []cleanup.Entry) {
	counts := map[[2]string]int{}
	for _, entry := range entries {
		if entry.Rank == cleanup.Unlikely {
			entry.Reader = "(a running product's own)"
		}
		counts[[2]string{cmp.Or(entry.Namespace, "-"), cmp.Or(entry.Reader, "-")}]++
	}
	rows := [][]string{{"NAMESPACE", "DOUBTFUL", "MAY BE READ BY"}}
	for _, group := range slices.SortedFunc(maps.Keys(counts), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		rows = append(rows, []string{group[0], strconv.Itoa(counts[group]), group[1]})
	}
	writeAligned(out, rows)
	fmt.Fprint(out, "Doubtful objects are kept. --show-doubtful lists them.\n\n")
}

func summarize(counts map[cleanup.Outcome]int) string {
	var parts []string
	for _, outcome := range tally.Outcomes(counts) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
	}
	return cmp.Or(strings.Join(parts, ", "), "no objects found")
}
