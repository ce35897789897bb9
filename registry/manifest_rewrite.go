package registry

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// RewriteOptions say what [Manifest.Rewrite] changes.
type RewriteOptions struct {
	// Registry is where the images move to.
	Registry Private
	// PullSecrets names the Secrets to add to every Pod and Pod template.
	PullSecrets []string
	// IncludeGuesses also moves the values that are not certainly whole image names.
	IncludeGuesses bool
}

// Validate checks the registry and the names of the Secrets.
func (o RewriteOptions) Validate() error {
	for _, name := range o.PullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%q is not a valid name for a Secret", name)
		}
	}
	if strings.Contains(o.Registry.Address, "[") {
		return errors.New("an IPv6 address would need quotes in YAML: give the registry by name")
	}
	return o.Registry.Validate()
}

// edit replaces some bytes of the manifest.
type edit struct {
	yamltext.Span
	text       string
	needsProof bool // YAML has layouts in which it could mean something else
}

// Rewrite returns the manifest with its images moved and pull secrets added. Every other byte is
// as it was, except that UTF-16 becomes UTF-8. Rewriting the result changes nothing.
//
// A value with an anchor is changed where it is written. If an alias also uses it as something
// other than an image, that is an error.
func (m *Manifest) Rewrite(options RewriteOptions) ([]byte, error) {
	var result bytes.Buffer
	if err := m.RewriteTo(&result, options); err != nil {
		return nil, err
	}
	return result.Bytes(), nil
}

// RewriteTo is [Manifest.Rewrite] for a large manifest: it holds one document at a time. It writes
// nothing unless all of them can be rewritten.
func (m *Manifest) RewriteTo(w io.Writer, options RewriteOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	if m.text == nil {
		return errors.New("the manifest was not read")
	}
	edits, doubtful := map[int][]edit{}, map[int]bool{}
	for _, i := range slices.Sorted(maps.Keys(m.documents)) {
		var err error
		if edits[i], err = m.edits(m.documents[i], options); err != nil {
			return err
		}
		if slices.ContainsFunc(edits[i], func(e edit) bool { return e.needsProof }) {
			doubtful[i] = true
		}
	}
	if len(doubtful) > 0 {
		err := m.text.Each(func(text yamltext.Document) error {
			if !doubtful[text.Index] {
				return nil
			}
			return m.prove(text, edits[text.Index], options)
		})
		if err != nil {
			return err
		}
	}
	buffered := bufio.NewWriter(w)
	return cmp.Or(m.text.Each(func(text yamltext.Document) error {
		_, err := buffered.WriteString(apply(text.Text, edits[text.Index]))
		return err
	}), buffered.Flush())
}

// prove reads an edited document again, since it goes straight to a cluster.
func (m *Manifest) prove(text yamltext.Document, edits []edit, options RewriteOptions) error {
	text.Text = apply(text.Text, edits)
	after, scanErr := newScanner(m.corrections).scan(text)
	if left, err := m.edits(after, options); cmp.Or(scanErr, err) != nil || len(left) > 0 {
		return fmt.Errorf("document %d is written in a way that cannot be edited in place: pass it through a YAML formatter first", text.Index+1)
	}
	return nil
}

func apply(text string, edits []edit) string {
	var pieces []string
	at := 0
	for _, edit := range edits {
		pieces, at = append(pieces, text[at:edit.Start], edit.text), edit.End
	}
	return strings.Join(append(pieces, text[at:]), "")
}

func (m *Manifest) edits(d document, o RewriteOptions) ([]edit, error) {
	edits, err := o.imageEdits(d.images)
	if err != nil {
		return nil, err
	}
	for _, pod := range d.pods {
		if missing := pod.missing(o.PullSecrets, m.accounts); len(missing) > 0 {
			if pod.err != nil {
				return nil, pod.err
			}
			edits = append(edits, pod.add(missing))
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.Start, b.Start) })
	edits = slices.Compact(edits)
	for i := 1; i < len(edits); i++ {
		if edits[i].Start < edits[i-1].End {
			return nil, errors.New("aliases make two changes to one value: write the value out")
		}
	}
	return edits, nil
}

func (o RewriteOptions) imageEdits(images []foundImage) (edits []edit, err error) {
	places, heads := map[yamltext.Span]map[place]bool{}, map[yamltext.Span]string{}
	for _, image := range images {
		if places[image.head] == nil {
			places[image.head] = map[place]bool{}
		}
		places[image.head][image.from] = true
	}
	for _, image := range images {
		moved := image.Image
		if !image.excluded && (!image.Guess || o.IncludeGuesses) {
			if moved, err = o.Registry.Resolve(image.Image); err != nil {
				return nil, fmt.Errorf("%s: %w", image, err)
			}
		}
		head, fits := strings.CutSuffix(moved, image.rest)
		other, shared := heads[image.head]
		switch heads[image.head] = head; {
		case !fits:
			return nil, fmt.Errorf("%s: %s does not fit the keys that the name is split over", image, moved)
		case shared && other != head:
			return nil, fmt.Errorf("%s: it shares %s with an image that would go elsewhere: exclude both, or give each a value of its own", image, image.from.path)
		case moved == image.Image:
		case len(places[image.head]) < image.copies:
			return nil, fmt.Errorf("%s: an alias also uses this value where it is not an image: write the value out", image)
		default:
			edits = append(edits, edit{Span: image.head, text: head})
		}
	}
	return edits, nil
}
