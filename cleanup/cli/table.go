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
	"unicode/utf8"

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
func (t tableStyle) writeEntries(out io.Writer, entries []cleanup.Entry) (dependants int) {
	if len(entries) == 0 {
		return 0
	}
	rows := [][]string{{"CLUSTER", "RULE", "STEP", "OUTCOME", "GRADE", "KIND", "NAMESPACE", "NAME", "OWNER", "AGE", "SIZE", "REASON"}}
	var drawTree func(indent string, owner cleanup.Ref, branches []cleanup.Dependant, goes bool)
	drawTree = func(indent string, owner cleanup.Ref, branches []cleanup.Dependant, goes bool) {
		for i, branch := range branches {
			fork, trunk := "├─ ", "│  "
			if i == len(branches)-1 {
				fork, trunk = "└─ ", "   "
			}
			reason := cmp.Or(branch.Reason, "would go with "+owner.Kind+" "+owner.Name)
			if goes {
				dependants, reason = dependants+1, "goes with "+owner.Kind+" "+owner.Name
			}
			rows = append(rows, []string{"", "", "", "", "", indent + fork + branch.Kind, cmp.Or(branch.Namespace, "-"), branch.Name, "", "", "", reason})
			drawTree(indent+trunk, branch.Ref, branch.Dependants, goes)
		}
	}

	for _, entry := range entries {
		row := []string{entry.Cluster, entry.Rule, entry.Step, string(entry.Outcome), tally.Grade(entry)}
		rows = append(rows, dashed(slices.Concat(row, t.describe(entry))))
		drawTree("", entry.Ref, entry.Dependants, entry.Outcome != cleanup.Protected)
	}
	writeAligned(out, withoutEmptyColumns(rows))
	return dependants
}

// describe has an entry's kind, namespace, name, owner, age, size and reason.
func (t tableStyle) describe(entry cleanup.Entry) []string {
	if t.now.IsZero() {
		return []string{entry.Kind, entry.Namespace, entry.Name, "", "", "", entry.Reason}
	}
	return []string{entry.Kind, entry.Namespace, entry.Name, entry.Owner, tally.Age(entry, t.now), tally.Size(entry.Bytes), entry.Reason}
}

func dashed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}

// withoutEmptyColumns always keeps the namespace, as kubectl does.
func withoutEmptyColumns(rows [][]string) [][]string {
	for column, heading := range slices.Backward(slices.Clone(rows[0])) {
		if heading != "NAMESPACE" && !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" && row[column] != "-" }) {
			for i, row := range rows {
				rows[i] = slices.Delete(row, column, column+1)
			}
		}
	}
	return rows
}

func writeDoubtful(out io.Writer, entries []cleanup.Entry) {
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

// writeAligned lets a cell that is far longer than most of its column push only its own row aside.
func writeAligned(out io.Writer, rows [][]string) {
	const slack = 24
	widths := make([]int, len(rows[0]))
	for column := range widths {
		var lengths []int
		for _, cells := range rows {
			cells[column] = Escape(cells[column])
			lengths = append(lengths, utf8.RuneCountInString(cells[column]))
		}
		heading, lengths := lengths[0], slices.Sorted(slices.Values(lengths[1:]))
		fitting, _ := slices.BinarySearch(lengths, lengths[(len(lengths)-1)/2]+slack+1)
		widths[column] = max(heading, lengths[fitting-1])
	}
	for _, cells := range rows {
		last := len(cells) - 1
		for column, cell := range cells[:last] {
			fmt.Fprintf(out, "%-*s  ", widths[column], cell)
		}
		fmt.Fprintln(out, cells[last])
	}
}

func summarize(counts map[cleanup.Outcome]int) string {
	var parts []string
	for _, outcome := range tally.Outcomes(counts) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
	}
	return cmp.Or(strings.Join(parts, ", "), "no objects found")
}
