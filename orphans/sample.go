package orphans

import "github.com/kubesweep/kubesweep/internal/phrase"

const sampleSize = 10

// sample names the first few of any number of objects, which keeps a reason readable.
type sample struct {
	names []string
	count int
}

func (s sample) with(name string) sample {
	if s.count++; s.count <= sampleSize {
		s.names = append(s.names, name)
	}
	return s
}

func (s sample) String() string { return phrase.Sample(s.names, s.count) }
