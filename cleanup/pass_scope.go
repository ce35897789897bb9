package cleanup

// Covers reports whether the run could act on an object, as far as its [Scope] goes. Evidence may lie outside.
func (p *Pass) Covers(item Item) bool { return p.scope.covers(item) }
