package registry

import (
	"cmp"
	"errors"
	"fmt"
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
	// IncludeGuesses also moves the values that only look like images.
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
	text string
}

// Rewrite returns the manifest with its images moved and pull secrets added. Every other byte is
// as it was, except that UTF-16 becomes UTF-8. Rewriting the result changes nothing.
//
// A value with an anchor is changed where it is written. If an alias also uses it as something
// other than an image, that is an error.
func (m *Manifest) Rewrite(options RewriteOptions) ([]byte, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if m.text == nil {
		return nil, errors.New("the manifest was not read")
	}
	text := m.text()
	edits, err := options.edits(text)
	if err != nil {
		return nil, err
	}
	var result strings.Builder
	at := 0
	for _, edit := range edits {
		if edit.Start < at {
			return nil, errors.New("aliases make two changes to one value: write the value out")
		}
		result.WriteString(text[at:edit.Start])
		result.WriteString(edit.text)
		at = edit.End
	}
	result.WriteString(text[at:])

	// The result goes straight to a cluster, so it has to prove that it is what was asked for.
	if left, err := options.edits(result.String()); err != nil || len(left) > 0 {
		return nil, errors.New("the manifest is written in a way that cannot be edited in place: pass it through a YAML formatter first")
	}
	return []byte(result.String()), nil
}

func (o RewriteOptions) edits(text string) ([]edit, error) {
	edits, err := o.imageEdits(text)
	if err != nil {
		return nil, err
	}
	secrets, err := pullSecretEdits(text, o.PullSecrets)
	edits = append(edits, secrets...)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.Start, b.Start) })
	return slices.Compact(edits), err
}

func (o RewriteOptions) imageEdits(text string) (edits []edit, err error) {
	found, err := scan(text)
	if err != nil {
		return nil, err
	}
	uses := map[yamltext.Span]int{}
	for _, image := range found.images {
		uses[image.span]++
	}
	for _, image := range found.images {
		if image.Guess && !o.IncludeGuesses {
			continue
		}
		moved, err := o.Registry.Resolve(image.Image)
		head, fits := strings.CutSuffix(moved, image.rest)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", image, err)
		case moved == image.Image:
		case !fits:
			return nil, fmt.Errorf("%s: %s does not fit the keys that the name is split over", image, moved)
		case uses[image.span] < image.copies:
			return nil, fmt.Errorf("%s: an alias also uses this value where it is not an image: write the value out", image)
		default:
			edits = append(edits, edit{image.span, head})
		}
	}
	return edits, nil
}
