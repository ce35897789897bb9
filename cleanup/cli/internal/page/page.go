// Package page writes a report as one HTML page that loads nothing, and that reads without its script.
package page

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Page is a report and what stands around it. All of its text is shown as text.
type Page struct {
	// Title is the heading, and Subtitle a line beneath it.
	Title, Subtitle string
	// Now is when the page was made. Ages count up to it.
	Now    time.Time
	Report *cleanup.Report
	// Tables stand above the entries.
	Tables []Table
	// Sections, if there are any, make it a survey of findings, whose outcomes are no news.
	Sections []Section
}

// Table is a plain table of text.
type Table struct {
	Heading string
	Columns []string
	Rows    [][]string
}

// Section says what to do about the entries whose Rule is its Name.
type Section struct {
	Name     string   `json:"name"`
	Title    string   `json:"title"`
	Advice   string   `json:"advice"`
	Commands []string `json:"commands,omitempty"`
}

// Entries picks the section's own.
func (s Section) Entries(all []cleanup.Entry) []cleanup.Entry {
	return slices.DeleteFunc(slices.Clone(all), func(entry cleanup.Entry) bool { return entry.Rule != s.Name })
}

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style template.CSS
	//go:embed page.js
	script template.JS
)

// view is what the template sees.
type view struct {
	Page
	Policy     string
	Style      template.CSS
	Script     template.JS
	Figures    []figure
	Charts     []chart
	Advice     []advice
	Legend     []figure
	Found, Own grid
}

type figure struct{ Value, Label string }

type advice struct {
	Section
	Sum tally.Sum
}

// Write writes the page.
func (p Page) Write(out io.Writer) error {
	// Parsed here, so that a program that prints no page does not pay for it at start-up.
	parsed, err := template.New("page").Funcs(template.FuncMap{"text": phrase.Printable}).Parse(markup)
	if err != nil {
		return err
	}
	found, own := tally.Fold(tally.Ranked(p.Report.Entries))
	counted := found
	if p.isSurvey() {
		counted = tally.Litter(found)
	}
	v := view{Page: p, Style: style, Script: script, Figures: p.figures(counted), Charts: p.charts(counted), Found: p.grid(found), Own: p.grid(own)}
	v.Policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'", hash(string(style)), hash(string(script)))
	for _, section := range p.Sections {
		if entries := section.Entries(found); len(entries) > 0 {
			v.Advice = append(v.Advice, advice{section, tally.Of(entries)})
		}
	}
	if p.isSurvey() {
		for _, sum := range tally.ByStanding(counted) {
			v.Legend = append(v.Legend, figure{sum.Name, tally.Meaning(sum.Name)})
		}
	}
	buffered := bufio.NewWriter(out)
	if err := parsed.Execute(buffered, v); err != nil {
		return err
	}
	return buffered.Flush()
}

func hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p Page) isSurvey() bool { return len(p.Sections) > 0 }

func (p Page) figures(found []cleanup.Entry) (figures []figure) {
	total := tally.Of(found)
	if p.isSurvey() {
		doubtful := slices.DeleteFunc(slices.Clone(found), func(entry cleanup.Entry) bool { return entry.Grade != cleanup.Doubtful })
		figures = []figure{{fmt.Sprint(total.Objects), "objects lying around"}, {fmt.Sprint(len(doubtful)), "of them doubtful"}}
	} else {
		for _, outcome := range tally.Outcomes(p.Report.Counts) {
			figures = append(figures, figure{fmt.Sprint(p.Report.Counts[outcome]), string(outcome)})
		}
	}
	if total.Bytes > 0 {
		figures = append(figures, figure{tally.Size(total.Bytes), "in claims and volumes"})
	}
	return figures
}

type chart struct {
	Heading string
	Sized   bool
	Bars    []bar
}

// bar has its lengths in percent.
type bar struct {
	Name, Size           string
	Objects              int
	ForObjects, ForBytes float64
}

// charts leaves out a chart by something that no entry has.
func (p Page) charts(found []cleanup.Entry) (charts []chart) {
	const maxBars = 8
	add := func(heading, unnamed string, sums []tally.Sum) {
		if !slices.ContainsFunc(sums, func(sum tally.Sum) bool { return sum.Name != "" }) {
			return
		}
		sums, most := tally.Head(sums, maxBars), tally.Sum{}
		for _, sum := range sums {
			most.Objects, most.Bytes = max(most.Objects, sum.Objects), max(most.Bytes, sum.Bytes)
		}
		drawn := chart{Heading: heading, Sized: most.Bytes > 0}
		for _, sum := range sums {
			drawn.Bars = append(drawn.Bars, bar{
				cmp.Or(sum.Name, unnamed), tally.Size(sum.Bytes), sum.Objects,
				100 * float64(sum.Objects) / float64(most.Objects), 100 * float64(sum.Bytes) / float64(max(most.Bytes, 1)),
			})
		}
		charts = append(charts, drawn)
	}
	if p.isSurvey() {
		add("By grade", "(none)", tally.ByStanding(found))
	} else {
		add("By outcome", "(none)", tally.By(found, func(entry cleanup.Entry) string { return string(entry.Outcome) }))
		add("By grade", "(none)", tally.By(found, tally.Grade))
		add("By rule", "(none)", tally.By(found, func(entry cleanup.Entry) string { return entry.Rule }))
		add("By kind", "(none)", tally.By(found, func(entry cleanup.Entry) string { return entry.Kind }))
	}
	add("By owner", tally.NoOwner, tally.By(found, tally.Owner))
	add("By namespace", tally.NoNamespace, tally.By(found, tally.Namespace))
	add("By cluster", "(none)", tally.By(found, func(entry cleanup.Entry) string { return entry.Cluster }))
	return charts
}
