package page

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
)

// grid is a table of entries. Its last column, the reason, is the template's own.
type grid struct {
	Sum     tally.Sum
	Columns []column
	Rows    []row
}

type column struct {
	// Class is "tag", "name", "number" or "word". The script offers a choice among the values of a tag or a word.
	Heading, Class string
	cell           func(cleanup.Entry) cell
}

type cell struct {
	Text, Class string
	// Order is the number to sort by, where the text will not do.
	Order string
}

type row struct {
	Cells  []cell
	Reason string
	// Tree has the dependants, and Goes is false if they protect the object instead.
	Tree       []cleanup.Dependant
	Dependants int
	Goes       bool
}

func (p Page) columns() []column {
	text := func(heading, class string, of func(cleanup.Entry) string) column {
		return column{heading, class, func(entry cleanup.Entry) cell { return cell{Text: of(entry), Class: class} }}
	}
	tag := func(heading string, of func(cleanup.Entry) string) column {
		return column{heading, "tag", func(entry cleanup.Entry) cell {
			word, _, _ := strings.Cut(of(entry), ",")
			return cell{Text: of(entry), Class: "tag is-" + word}
		}}
	}
	rule := func(entry cleanup.Entry) string { return entry.Rule }
	leading := []column{
		tag("Outcome", func(entry cleanup.Entry) string { return string(entry.Outcome) }), tag("Grade", tally.Grade),
		text("Action", "word", func(entry cleanup.Entry) string { return string(entry.Action) }),
		text("Rule", "word", rule), text("Step", "word", func(entry cleanup.Entry) string { return entry.Step }),
	}
	if p.isSurvey() {
		leading = []column{tag("Grade", tally.Standing), text("Group", "word", rule)}
	}
	return append(leading,
		text("Cluster", "word", func(entry cleanup.Entry) string { return entry.Cluster }),
		text("Kind", "word", func(entry cleanup.Entry) string { return entry.Kind }),
		text("Namespace", "word", tally.Namespace),
		text("Name", "name", func(entry cleanup.Entry) string { return entry.Name }),
		text("Owner", "word", tally.Owner),
		column{"Age", "number", func(entry cleanup.Entry) cell {
			if entry.Created.IsZero() {
				return cell{Class: "number"}
			}
			return cell{tally.Age(entry, p.Now), "number", strconv.FormatInt(p.Now.Unix()-entry.Created.Unix(), 10)}
		}},
		column{"Size", "number", func(entry cleanup.Entry) cell {
			return cell{tally.Size(entry.Bytes), "number", strconv.FormatInt(entry.Bytes, 10)}
		}},
	)
}

// grid leaves out the columns that would be empty.
func (p Page) grid(entries []cleanup.Entry) grid {
	g := grid{Sum: tally.Of(entries), Columns: slices.DeleteFunc(p.columns(), func(c column) bool {
		return !slices.ContainsFunc(entries, func(entry cleanup.Entry) bool { return c.cell(entry).Text != "" })
	})}
	for _, entry := range entries {
		next := row{Reason: entry.Reason, Tree: entry.Dependants, Dependants: count(entry.Dependants), Goes: entry.Outcome != cleanup.Protected}
		for _, c := range g.Columns {
			next.Cells = append(next.Cells, c.cell(entry))
		}
		g.Rows = append(g.Rows, next)
	}
	return g
}

func count(dependants []cleanup.Dependant) (n int) {
	for _, dependant := range dependants {
		n += 1 + count(dependant.Dependants)
	}
	return n
}
