package rules

import (
	"slices"

	"github.com/kubesweep/kubesweep/cleanup/rules/internal/window"
)

const maxWindows = 50

// schedule narrows an outer schedule by the windows of a file or a rule.
func (p *problems) schedule(outer window.Schedule, during, notDuring []string) window.Schedule {
	if during != nil {
		outer.During = append(slices.Clone(outer.During), p.windows(during))
	}
	outer.NotDuring = slices.Concat(outer.NotDuring, p.windows(notDuring))
	return outer
}

func (p *problems) windows(texts []string) (windows []window.Window) {
	if len(texts) > maxWindows {
		p.at(&texts[maxWindows], "there are more than %d windows", maxWindows)
		return nil
	}
	for i, text := range texts {
		parsed, err := window.Parse(text)
		if err != nil {
			p.at(&texts[i], "the window %.64q: %v", text, err)
		}
		windows = append(windows, parsed)
	}
	return windows
}
