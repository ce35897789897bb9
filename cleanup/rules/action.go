package rules

import (
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
)

func (c compiler) action() cleanup.Deleter {
	a := c.Action
	if a == nil {
		return cleanup.Delete{Cascade: cleanup.Background}
	}
	var chosen []cleanup.Deleter
	if a.Delete != nil {
		cascade := c.choose(&a.Delete.Cascade, string(cleanup.Background), string(cleanup.Foreground), string(cleanup.Orphan))
		chosen = append(chosen, cleanup.Delete{Cascade: cleanup.Cascade(cascade)})
	}
	if a.Evict != nil {
		if slices.ContainsFunc(c.Resources, func(r cleanup.Resource) bool { return builtIn(r) != cleanup.Pods }) {
			c.at(&a.Evict, "only Pods can be evicted")
		}
		chosen = append(chosen, cleanup.Evict{})
	}
	if a.Scale != nil && *a.Scale == previous {
		chosen = append(chosen, cleanup.ScaleBack{})
	} else if a.Scale != nil {
		chosen = append(chosen, cleanup.Scale{Replicas: int32(*a.Scale), Remember: true})
	}
	if a.Label != nil {
		chosen = append(chosen, cleanup.Set{Labels: a.Label})
	}
	if s := a.Strip; s != nil {
		if s.Finalizers != nil && s.TerminatingFor == 0 {
			c.at(&s.Finalizers, "finalizers needs terminatingFor, so that their controllers get time to clean up")
		}
		chosen = append(chosen, cleanup.Strip{Labels: s.Labels, Annotations: s.Annotations, Finalizers: s.Finalizers, TerminatingFor: s.TerminatingFor})
	}
	if len(chosen) != 1 {
		c.at(&c.Action, "action takes exactly one of delete, evict, scale, label and strip")
		return nil
	}
	return valid(c, &c.Action, chosen[0])
}
