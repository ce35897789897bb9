package recipes

import (
	"fmt"

	"github.com/kubesweep/kubesweep/cleanup"
)

// Waves deletes objects by their labels, and starts a wave only when the one before is gone.
type Waves struct {
	// Resources names what to delete.
	Resources []cleanup.Resource
	// LabelSelectors has one label selector for each wave.
	LabelSelectors []string
	// Rest adds a last wave of every object that is left.
	Rest bool
	// Labels is a selector that holds for all the waves.
	Labels string
	// Cascade is required.
	Cascade cleanup.Cascade
	// IncludeControlled also deletes what a live owner outside the waves manages. Controllers often
	// copy labels to what they create, and would put it back.
	IncludeControlled bool
}

// Sequence applies the recipe to a scope. Its steps are named "wave 1" and so on.
func (w Waves) Sequence(scope cleanup.Scope) (sequence cleanup.Sequence) {
	var selectors []string
	var inWave []cleanup.Predicate
	for _, selector := range w.LabelSelectors {
		if selector != "" && w.Labels != "" {
			selector += "," + w.Labels
		}
		selectors, inWave = append(selectors, selector), append(inWave, cleanup.Labels(selector))
	}
	if w.Rest {
		rest := cleanup.Everything()
		if w.Labels != "" {
			rest = cleanup.Labels(w.Labels)
		}
		selectors, inWave = append(selectors, w.Labels), append(inWave, rest)
	}

	deletedToo := cleanup.ByResource{}
	for _, resource := range w.Resources {
		deletedToo[resource] = cleanup.Any(inWave...)
	}
	for i, selector := range selectors {
		predicate := inWave[i]
		if !w.IncludeControlled {
			predicate = cleanup.All(predicate, cleanup.Unmanaged(deletedToo))
		}
		sequence.Steps = append(sequence.Steps, cleanup.Step{Name: fmt.Sprint("wave ", i+1), Pipeline: cleanup.Pipeline{
			Scope: scope, Selector: cleanup.Kinds{Resources: w.Resources, Labels: selector},
			Predicate: predicate, Deleter: cleanup.Delete{Cascade: w.Cascade},
		}})
	}
	return sequence
}
