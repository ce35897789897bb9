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
	"unicode/utf8"

	"github.com/kubesweep/kubesweep/cleanup"
)

// WriteTable prints a report's entries as an aligned table, with each entry's dependants drawn
// beneath it, and ends with a one-line summary. Doubtful objects are only counted, by namespace
// and by who may read them.
func WriteTable(out io.Writer, report *cleanup.Report) error {
	return writeTable(out, report, false, "")
}

func writeTable(out io.Writer, report *cleanup.Report, listDoubtful bool, whyKept string) error {
	var listed, doubtful []cleanup.Entry
	for _, entry := range report.Entries {
		if entry.Grade == cleanup.Doubtful {
			doubtful = append(doubtful, entry)
		}
		if entry.Grade != cleanup.Doubtful || listDoubtful {
			listed = append(listed, entry)
		}
	}
	buffered := bufio.NewWriter(out) // its Flush reports any failure
	dependants := writeEntries(buffered, listed)
	if !listDoubtful && len(doubtful) > 0 {
		if len(listed) > 0 {
			fmt.Fprintln(buffered)
		}
		writeDoubtful(buffered, doubtful)
	}

	for _, line := range describeVolumes(report) {
		fmt.Fprintln(buffered, line)
	}
	summary := summarize(report.Counts)
	if whyKept != "" {
		summary += ": " + Escape(whyKept)
	} else if len(doubtful) > 0 {
		summary += fmt.Sprintf(" (%d doubtful)", len(doubtful))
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
func writeEntries(out io.Writer, entries []cleanup.Entry) (dependants int) {
	if len(entries) == 0 {
		return 0
	}
	rows := [][]string{{"CLUSTER", "RULE", "STEP", "OUTCOME", "GRADE", "KIND", "NAMESPACE", "NAME", "REASON"}}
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
			rows = append(rows, []string{"", "", "", "", "", indent + fork + branch.Kind, cmp.Or(branch.Namespace, "-"), branch.Name, reason})
			drawTree(indent+trunk, branch.Ref, branch.Dependants, goes)
		}
	}

	unused := map[int]bool{}
	for column := range rows[0] {
		unused[column] = true
	}
	for _, entry := range entries {
		row := []string{entry.Cluster, entry.Rule, entry.Step, string(entry.Outcome), string(entry.Grade), entry.Kind, cmp.Or(entry.Namespace, "-"), entry.Name, entry.Reason}
		for column, cell := range row {
			unused[column], row[column] = unused[column] && cell == "", cmp.Or(cell, "-")
		}
		rows = append(rows, row)
		drawTree("", entry.Ref, entry.Dependants, entry.Outcome != cleanup.Protected)
	}
	for i, row := range rows {
		rows[i] = nil
		for column, cell := range row {
			if !unused[column] {
				rows[i] = append(rows[i], cell)
			}
		}
	}
	writeAligned(out, rows)
	return dependants
}

func writeDoubtful(out io.Writer, entries []cleanup.Entry) {
	counts := map[[2]string]int{}
	for _, entry := range entries {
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
	lastFirst := []cleanup.Outcome{
		cleanup.Kept, cleanup.Failed, cleanup.Undecided, cleanup.Protected, cleanup.Terminating,
		cleanup.Warned, cleanup.Handled, cleanup.Patched, cleanup.AlreadyGone, cleanup.Deleted, cleanup.Planned,
	}
	var parts []string
	for _, outcome := range slices.SortedFunc(maps.Keys(counts), func(a, b cleanup.Outcome) int {
		return slices.Index(lastFirst, b) - slices.Index(lastFirst, a)
	}) {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no objects found")
}
