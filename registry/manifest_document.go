package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// document is all that a rewrite needs to know of one document, so that it need not be kept parsed.
type document struct {
	images []foundImage
	pods   []foundPod
}

// foundImage is a use, and the bytes that hold the beginning of its name. Several images may share those.
type foundImage struct {
	ImageUse
	head yamltext.Span
	// from is where the head is, and copies in how many places aliases put it.
	from   place
	copies int
	// rest is the end of the name that other keys hold.
	rest     string
	at       int // where the use is
	excluded bool
}

type place struct {
	object int
	path   string
}

// add records a name that is written in one piece, at an offset in a string.
func (s *scanner) add(node *yamltext.Node, at int, name string, how verdict) {
	if how != noImage {
		whole := &part{node: node, at: at, depth: len(s.path)}
		s.addJoined(whole, whole, name, "", how)
	}
}

// addJoined records the name head+rest, which begins in the part first and is used in the part use.
func (s *scanner) addJoined(first, use *part, head, rest string, how verdict) {
	if how != certain {
		if version, confirmed := s.confirm(head + rest); confirmed || s.inField(use.steps...) {
			rest, how = rest+version, certain
		}
	}
	image := foundImage{ImageUse: s.object, from: place{s.objects, s.pathOf(first)}, copies: first.node.Uses(), rest: rest}
	image.Image, image.Guess, image.Doubt, image.Path = strings.Clone(head+rest), how != certain, string(how), image.from.path
	var found bool
	if image.head, found = first.node.Span(first.at, first.at+len(head)); !found {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: the value is written in a way that cannot be followed: put it in plain quotes", image))
	}
	image.at, image.excluded = image.head.Start, s.isExcluded(image.Image)
	if use != first {
		span, _ := use.node.Span(use.at, use.at+1)
		image.at, image.Path = span.Start, s.pathOf(use)
	}
	s.found.images = append(s.found.images, image)
}

func (s *scanner) pathOf(p *part) string { return joinPath(slices.Concat(s.path[:p.depth], p.steps)) }

// settle sorts the images, numbers their lines, and gives those that share a registry one fate.
func (d *document) settle(text yamltext.Document) {
	isPrefix := func(image foundImage) bool { return strings.HasPrefix(image.rest, "/") }
	prefixes, doubted := map[yamltext.Span]bool{}, map[yamltext.Span]bool{}
	for _, image := range d.images {
		if isPrefix(image) {
			prefixes[image.head], doubted[image.head] = true, doubted[image.head] || image.Guess
		}
	}
	d.images = slices.DeleteFunc(d.images, func(image foundImage) bool { return prefixes[image.head] && !isPrefix(image) })
	slices.SortStableFunc(d.images, func(a, b foundImage) int { return cmp.Compare(a.at, b.at) })
	line, at := text.LinesBefore+1, 0
	for i := range d.images {
		image := &d.images[i]
		line, at = line+yamltext.CountLines(text.Text[at:image.at]), image.at
		if image.Line = line; doubted[image.head] && !image.Guess {
			image.Guess, image.Doubt = true, "it shares its registry, "+image.from.path+", with a guess"
		}
	}
}

// warnOfLoneHubs names the registries that are set for images whose names only the product knows.
func (s *scanner) warnOfLoneHubs() {
	heads := map[int]bool{}
	for _, image := range s.found.images {
		heads[image.head.Start] = true
	}
	for _, hub := range s.hubs {
		if !heads[hub.head.Start] {
			s.warnings = append(s.warnings, hub.String()+" is skipped: it is the registry of images that the manifest does not name")
		}
	}
}
