package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/page"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatYAML  = "yaml"
	formatHTML  = "html"
)

// Table is a plain table of text, for the page of -o html.
type Table struct {
	Heading string
	Columns []string
	Rows    [][]string
}

// Print prints a report as a [Program] does. Return its error, which has the report's, to get a
// program's exit code. Only the page of -o html has the further tables.
func (i Invocation) Print(report *cleanup.Report, tables ...Table) error {
	i.PrintWarnings(report)
	var err error
	switch {
	case i.HTML:
		err = i.page(report, tables).Write(i.Out)
	case i.Structured:
		ranked := *report
		ranked.Entries = tally.Ranked(report.Entries)
		err = i.Encode(ranked)
	case len(report.Counts) > 0 || len(report.Volumes) > 0 || len(report.Errors) == 0:
		err = i.tableStyle().write(i.Out, report)
	}
	return errors.Join(report.Err(), err)
}

// PrintWarnings prints a report's warnings, for a command that prints something else in its place.
func (i Invocation) PrintWarnings(report *cleanup.Report) {
	for _, warning := range report.Warnings {
		fmt.Fprintf(i.Err, "%s: warning: %s\n", i.name, Escape(warning))
	}
}

// Encode prints a document of the command's own: as YAML with -o yaml, and otherwise as JSON. It refuses -o html.
func (i Invocation) Encode(document any) error {
	if i.HTML {
		return Usagef("--output html: only a report can be a page; use table, json or yaml")
	}
	return encode(i.Out, i.flags.format, document)
}

func (i Invocation) now() time.Time {
	if i.Clock != nil {
		return i.Clock.Now()
	}
	return time.Now()
}

func (i Invocation) tableStyle() tableStyle {
	style := tableStyle{listDoubtful: i.flags.showDoubtful, whyKept: i.whyKept}
	if i.Details {
		style.now = i.now()
	}
	return style
}

func (i Invocation) page(report *cleanup.Report, tables []Table) page.Page {
	if volumes := describeVolumes(report); len(volumes) > 0 {
		tables = append(slices.Clone(tables), Table{"Volumes", []string{"Backup"}, slices.Collect(slices.Chunk(volumes, 1))})
	}
	made := page.Page{Title: i.name, Subtitle: i.where(), Now: i.now(), Report: report}
	for _, table := range tables {
		made.Tables = append(made.Tables, page.Table(table))
	}
	return made
}

// where reads like "Context prod · Namespace shop, ci".
func (i Invocation) where() string {
	var parts []string
	for _, part := range [][2]string{
		{"Context", cmp.Or(i.flags.onlyContext(), strings.Join(i.flags.contexts, ", "))},
		{"Namespace", strings.Join(i.Namespaces, ", ")}, {"Without", strings.Join(i.Excluded, ", ")}, {"Labels", i.Labels},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, " · ")
}

// Escape makes text from a cluster or a file safe for a terminal or a log: control characters,
// line breaks among them, are written as Go escapes.
func Escape(text string) string { return phrase.Printable(text) }

// Closest returns the choice that a word is most likely a misspelling of, or "".
func Closest(word string, choices []string) string { return phrase.Closest(word, choices) }

// Size rounds a number of bytes as the table does, as in "1.5Gi". It is empty for zero.
func Size(bytes int64) string { return tally.Size(bytes) }
