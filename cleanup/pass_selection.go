package cleanup

// Selection returns the reads by which the Selector declares its objects of a resource, with their
// labels, fields and names. They may overlap. If it selects none, the one read is of the whole resource.
func (p *Pass) Selection(resource Resource) (reads []Read) {
	_, isView := p.needs.viewOf(resource)
	if served, err := p.resolve(resource); err == nil && !isView {
		for _, read := range p.needs.Selects {
			if p.is(read.Resource, served) {
				read.Resource = resource
				reads = append(reads, read)
			}
		}
	}
	if len(reads) == 0 {
		return []Read{{Resource: resource}}
	}
	return reads
}
