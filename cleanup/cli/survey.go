package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/page"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// A survey's table is a first look, so it shows only the head of each list.
const (
	maxSurveyRows = 20
	maxSurveySums = 10
)

// Section is one group of a survey: the entries whose Rule is its Name, and what to do about them.
type Section struct {
	Name, Title, Advice string
	// Commands are for a shell. See [Invocation.Sibling].
	Commands []string
}

// Sibling is the command line of another of kubesweep's commands, quoted for a shell, that reaches the
// same clusters. It repeats those of the named flags that were given.
func (i Invocation) Sibling(repeat []string, words ...string) string {
	for _, given := range i.flags.given {
		switch {
		case !slices.Contains(repeat, given.name) && given.name != "ignore-api-group":
		case given.name == "all-namespaces" && i.AllNamespaces:
			words = append(words, "-A")
		case given.name == "namespace":
			words = append(words, "-n", given.value)
		default:
			words = append(words, given.arg())
		}
	}
	return route{name: i.name}.product() + " " + phrase.Shell(append(words, i.flags.hintArgs(i.flags.given, i.flags.contextNames()...)...)...)
}

// PrintSurvey is [Invocation.Print] for a plan that is read for its findings. Totals come first, and then each
// section that has any. What is plainly a running product's own is left out of both.
func (i Invocation) PrintSurvey(report *cleanup.Report, sections []Section) error {
	i.PrintWarnings(report)
	i.Details = true
	ordered := *report
	ordered.Entries = tally.Ranked(slices.SortedStableFunc(slices.Values(report.Entries), func(a, b cleanup.Entry) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), tally.Certainty(tally.Standing(b))-tally.Certainty(tally.Standing(a)))
	}))
	made := i.page(&ordered, nil)
	for _, section := range sections {
		made.Sections = append(made.Sections, page.Section(section))
	}
	var err error
	switch {
	case i.HTML:
		err = made.Write(i.Out)
	case i.Structured:
		err = i.Encode(newSurveyDocument(&ordered, made.Sections))
	case len(report.Counts) > 0 || len(report.Errors) == 0:
		err = i.tableStyle().writeSurvey(i.Out, &ordered, made.Sections)
	}
	return errors.Join(report.Err(), err)
}

func (t tableStyle) writeSurvey(to io.Writer, report *cleanup.Report, sections []page.Section) error {
	out := bufio.NewWriter(to) // its Flush reports any failure
	found, own := tally.Fold(report.Entries)
	litter := tally.Litter(found)
	if len(litter) == 0 {
		fmt.Fprintln(out, "Nothing was found lying around.")
	} else {
		fmt.Fprintf(out, "Lying around: %s. Nothing was changed.\n", tally.Of(litter))
	}
	if len(report.Errors) > 0 || len(litter) < len(found) {
		fmt.Fprintln(out, "There may be more, since not everything could be judged.")
	}
	writeSums(out, "GRADE", "", tally.ByStanding(litter))
	writeSums(out, "OWNER", tally.NoOwner, tally.By(litter, tally.Owner))
	writeSums(out, "NAMESPACE", tally.NoNamespace, tally.By(litter, tally.Namespace))
	for _, section := range sections {
		if entries := section.Entries(found); len(entries) > 0 {
			fmt.Fprintf(out, "\n== %s: %s\n", section.Title, tally.Of(entries))
			t.writeFindings(out, entries)
			fmt.Fprintln(out, Escape(section.Advice))
			for _, command := range section.Commands {
				fmt.Fprintln(out, "  "+Escape(command))
			}
		}
	}
	if len(own) > 0 {
		fmt.Fprintln(out, "\n== Running products' own, which the totals leave out")
		t.writeFindings(out, own)
	}
	return out.Flush()
}

func writeSums(out *bufio.Writer, heading, unnamed string, sums []tally.Sum) {
	if !slices.ContainsFunc(sums, func(sum tally.Sum) bool { return sum.Name != "" }) {
		return
	}
	rows := [][]string{{heading, "OBJECTS", "STORAGE", "MEANING"}}
	for _, sum := range tally.Head(sums, maxSurveySums) {
		meaning := ""
		if heading == "GRADE" {
			meaning = tally.Meaning(sum.Name)
		}
		rows = append(rows, dashed([]string{cmp.Or(sum.Name, unnamed), strconv.Itoa(sum.Objects), tally.Size(sum.Bytes), meaning}))
	}
	fmt.Fprintln(out)
	writeAligned(out, rows)
}

func (t tableStyle) writeFindings(out *bufio.Writer, entries []cleanup.Entry) {
	listed, counted := t.split(entries)
	shown := listed
	if !t.listDoubtful {
		shown = listed[:min(len(listed), maxSurveyRows)]
	}
	rows := [][]string{{"CLUSTER", "GRADE", "KIND", "NAMESPACE", "NAME", "OWNER", "AGE", "SIZE", "REASON"}}
	for _, entry := range shown {
		rows = append(rows, dashed(t.describe([]string{entry.Cluster, tally.Standing(entry)}, entry)))
	}
	if len(shown) > 0 {
		writeAligned(out, rows)
	}
	if rest := slices.Concat(listed[len(shown):], counted); len(rest) > 0 {
		fmt.Fprintf(out, "Not listed: %s. --show-doubtful and -o html list everything.\n", tally.Of(rest))
	}
}
