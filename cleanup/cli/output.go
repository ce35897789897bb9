package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	formatTable = "table"
	formatJSON  = "json"
)

// WriteTable prints a report's entries as an aligned table, with each entry's dependants drawn
// beneath it, and ends with a one-line summary.
func WriteTable(out io.Writer, report *cleanup.Report) error {
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	withSteps := slices.ContainsFunc(report.Entries, func(e cleanup.Entry) bool { return e.Step != "" })
	row := func(step string, cells ...string) {
		if withSteps {
			cells = slices.Insert(cells, 0, step)
		}
		for i, cell := range cells {
			cells[i] = Escape(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}

	dependants := 0
	var drawTree func(indent string, owner cleanup.Ref, branches []cleanup.Dependant)
	drawTree = func(indent string, owner cleanup.Ref, branches []cleanup.Dependant) {
		for i, branch := range branches {
			fork, trunk := "├─ ", "│  "
			if i == len(branches)-1 {
				fork, trunk = "└─ ", "   "
			}
			dependants++
			row("", "", indent+fork+branch.Kind, cmp.Or(branch.Namespace, "-"), branch.Name, "goes with "+owner.Kind+" "+owner.Name)
			drawTree(indent+trunk, branch.Ref, branch.Dependants)
		}
	}

	if len(report.Entries) > 0 {
		row("STEP", "OUTCOME", "KIND", "NAMESPACE", "NAME", "REASON")
	}
	for _, entry := range report.Entries {
		row(entry.Step, string(entry.Outcome), entry.Kind, cmp.Or(entry.Namespace, "-"), entry.Name, entry.Reason)
		drawTree("", entry.Ref, entry.Dependants)
	}
	if err := table.Flush(); err != nil {
		return err
	}

	summary := summarize(report.Counts)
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

func writeJSON(out io.Writer, report *cleanup.Report) error {
	document, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	// encoding/json lets through DEL, the C1 controls and the bidirectional overrides.
	buffered := bufio.NewWriter(out)
	for _, r := range string(document) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			_, _ = buffered.WriteRune(r) // Flush reports a failure
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(buffered, `\u%04x`, unit)
		}
	}
	return buffered.Flush()
}

// Escape makes text from a cluster or a file safe for a terminal or a log: control characters,
// line breaks among them, are spelled as Go escapes.
func Escape(text string) string { return phrase.Printable(text) }
