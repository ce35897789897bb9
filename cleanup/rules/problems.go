package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// source knows where in a file each value stood. A value is named by its address.
type source struct {
	name  string
	lines map[any]int
}

// problems collects the mistakes in a file.
type problems struct {
	source
	found []problem
}

type problem struct {
	file string
	line int
	text string
}

func (p *problems) add(line int, format string, args ...any) {
	if next := (problem{p.name, line, fmt.Sprintf(format, args...)}); len(p.found) < maxProblems && !slices.Contains(p.found, next) {
		p.found = append(p.found, next)
	}
}

func (p *problems) at(value any, format string, args ...any) { p.add(p.lines[value], format, args...) }

func (p *problems) err() error {
	slices.SortStableFunc(p.found, func(a, b problem) int { return cmp.Or(cmp.Compare(a.file, b.file), a.line-b.line) })
	var errs []error
	for _, found := range p.found {
		errs = append(errs, mistake(phrase.Printable(fmt.Sprintf("%s:%d: %s", found.file, max(found.line, 1), found.text))))
	}
	return errors.Join(errs...)
}

// suggest ends a message about a word that is none of the choices.
func suggest(word string, choices []string) string {
	if nearest := phrase.Closest(word, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	const named = 30
	return "choose from " + phrase.Sample(choices[:min(len(choices), named)], len(choices))
}
