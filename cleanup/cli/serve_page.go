package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/page"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

func (s *server) writePage(out io.Writer) error {
	shown := s.board.page()
	shown.Title, shown.Tables = s.name, append(shown.Tables, dueNext(s.schedule.Upcoming()))
	return shown.Write(out)
}

// page has the rules, and as its entries the latest writes.
func (b *board) page() page.Page {
	b.mu.Lock()
	defer b.mu.Unlock()
	report := &cleanup.Report{Entries: slices.Clone(b.recent), Counts: map[cleanup.Outcome]int{}, DryRun: b.flags.dryRun != dryRunOff}
	slices.Reverse(report.Entries)
	for _, entry := range report.Entries {
		report.Counts[entry.Outcome]++
	}
	if b.brokenFiles != nil {
		report.Errors = []error{fmt.Errorf("the changed rules are not used, and the last good ones go on: %w", b.brokenFiles)}
	}
	rules := page.Table{Heading: "Rules", Columns: []string{"Rule", "Last full run", "Took", "Outcomes", "Error"}}
	for _, rule := range b.rules {
		row := []string{rule.name, "not yet", "", "", ""}
		if !rule.ended.IsZero() {
			row[1], row[2], row[3] = phrase.Duration(time.Since(rule.ended))+" ago", rule.duration.Round(time.Millisecond).String(), summarize(rule.counts)
		}
		if rule.err != nil {
			row[4] = rule.err.Error()
		}
		rules.Rows = append(rules.Rows, row)
	}
	subtitle := "The latest writes of this replica"
	if b.standby {
		subtitle = "This replica stands by, and another has the Lease"
	}
	return page.Page{Subtitle: subtitle, Now: time.Now(), Report: report, Tables: []page.Table{rules}}
}

func dueNext(upcoming []cleanup.Due) page.Table {
	const listed = 50
	table := page.Table{Heading: "Due next", Columns: []string{"Time", "In", "Rule", "Kind", "Namespace", "Name"}}
	if len(upcoming) > listed {
		table.Heading = fmt.Sprintf("Due next: %d of %d", listed, len(upcoming))
	}
	for _, due := range upcoming[:min(len(upcoming), listed)] {
		table.Rows = append(table.Rows, []string{
			due.At.UTC().Round(time.Second).Format(time.RFC3339), phrase.Duration(time.Until(due.At)), due.Rule, due.Kind, cmp.Or(due.Namespace, "-"), due.Name,
		})
	}
	return table
}
