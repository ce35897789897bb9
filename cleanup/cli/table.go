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
	"text/tabwriter"

	"github.com/kubesweep/kubesweep/cleanup"
)

// WriteTable prints a report's entries as an aligned table, with each entry's dependants drawn
// beneath it, and ends with a one-line summary. Doubtful objects are only counted, by namespace
// and by who may read them.
func WriteTable(out io.Writer, report *cleanup.Report) error { return writeTable(out, report, false) }

func writeTable(out io.Writer, report *cleanup.Report, listDoubtful bool) error {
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

	summary := summarize(report.Counts)
	if len(doubtful) > 0 {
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

// writeEntries returns how many dependants it drew.
func writeEntries(out io.Writer, entries []cleanup.Entry) (dependants int) {
	if len(entries) == 0 {
		return 0
	}
	withSteps := slices.ContainsFunc(entries, func(e cleanup.Entry) bool { return e.Step != "" })
	withGrades := slices.ContainsFunc(entries, func(e cleanup.Entry) bool { return e.Grade != "" })
	var rows [][]string
	row := func(step, outcome, grade string, rest ...string) {
		var cells []string
		if withSteps {
			cells = append(cells, step)
		}
		if cells = append(cells, outcome); withGrades {
			cells = append(cells, grade)
		}
		rows = append(rows, append(cells, rest...))
	}

	var drawTree func(indent string, owner cleanup.Ref, branches []cleanup.Dependant)
	drawTree = func(indent string, owner cleanup.Ref, branches []cleanup.Dependant) {
		for i, branch := range branches {
			fork, trunk := "├─ ", "│  "
			if i == len(branches)-1 {
				fork, trunk = "└─ ", "   "
			}
			dependants++
			row("", "", "", indent+fork+branch.Kind, cmp.Or(branch.Namespace, "-"), branch.Name, "goes with "+owner.Kind+" "+owner.Name)
			drawTree(indent+trunk, branch.Ref, branch.Dependants)
		}
	}

	row("STEP", "OUTCOME", "GRADE", "KIND", "NAMESPACE", "NAME", "REASON")
	for _, entry := range entries {
		row(entry.Step, string(entry.Outcome), cmp.Or(string(entry.Grade), "-"), entry.Kind, cmp.Or(entry.Namespace, "-"), entry.Name, entry.Reason)
		drawTree("", entry.Ref, entry.Dependants)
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

func writeAligned(out io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = Escape(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // the caller's buffer keeps the error
}

func summarize(counts map[cleanup.Outcome]int) string {
	lastFirst := []cleanup.Outcome{
		cleanup.Kept, cleanup.Failed, cleanup.Undecided, cleanup.Protected, cleanup.Terminating,
		cleanup.Patched, cleanup.AlreadyGone, cleanup.Deleted, cleanup.Planned,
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
