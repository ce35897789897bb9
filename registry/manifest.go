package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// Manifest is a file of Kubernetes objects, and the images that they name.
type Manifest struct {
	// Uses lists each place that names an image, in the file's order.
	Uses []ImageUse
	// Warnings lists the places that should name an image and do not, such as a placeholder.
	Warnings []string
	// Unmatched lists the globs of the [Corrections] that matched nothing.
	Unmatched []string

	text        *yamltext.Packed
	corrections corrections
	documents   map[int]document // by index, if they have an image or a Pod
	accounts    map[account][]string
}

// ImageUse is one place where a manifest names an image.
type ImageUse struct {
	// Image is as it was written, joined if repository and tag have a key each.
	Image string `json:"-"`
	// File is for the caller to set.
	File      string `json:"file,omitempty"`
	Line      int    `json:"line"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Path reads like "spec.containers[0].args[1]". It goes on into YAML or JSON in a string.
	Path string `json:"path"`
	// Guess is true unless the value is certainly a whole image name. Doubt then says why.
	Guess bool   `json:"guess"`
	Doubt string `json:"doubt,omitempty"`
	// Added is true for one of [Corrections.Images] that the manifest does not name. It has no place.
	Added bool `json:"added,omitempty"`
}

// String reads like "Job ci/cleanup, spec.template.spec.containers[0].image".
func (u ImageUse) String() string {
	object := strings.TrimSpace(u.Kind + " " + strings.TrimPrefix(u.Namespace+"/"+u.Name, "/"))
	return strings.TrimPrefix(object+", "+u.Path, ", ")
}

// ReadManifest finds the images in up to 64 MiB of YAML or JSON: in Pod specs, arguments,
// variables, ConfigMaps and custom resources. It does not look into Secrets.
func ReadManifest(r io.Reader) (*Manifest, error) { return Corrections{}.ReadManifest(r) }

// ReadManifest is [ReadManifest] with corrections. They hold for its uses and its rewrites alike.
func (c Corrections) ReadManifest(r io.Reader) (m *Manifest, err error) {
	m = &Manifest{documents: map[int]document{}}
	if m.corrections, err = c.compile(); err != nil {
		return nil, err
	}
	if m.text, err = yamltext.Pack(r); err != nil {
		return nil, err
	}
	s, empty := newScanner(m.corrections), true
	err = m.text.Each(func(text yamltext.Document) error {
		empty = empty && strings.Trim(text.Text, " \t\r\n\uFEFF") == ""
		found, err := s.scan(text)
		if len(found.images)+len(found.pods) > 0 {
			m.documents[text.Index] = found
		}
		for _, image := range found.images {
			if !image.excluded {
				m.Uses = append(m.Uses, image.ImageUse)
			}
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case empty:
		return nil, errors.New("the manifest is empty") // as a command that failed leaves it
	}
	m.Uses = append(m.Uses, s.addedUses(m.Uses)...)
	m.Warnings, m.Unmatched, m.accounts = s.warnings, s.unmatched(), s.accounts
	return m, nil
}

// ListedImage is an image with all its uses.
type ListedImage struct {
	// Image is as it was first written.
	Image string `json:"image"`
	// Destination is its name in the private registry, if there is one.
	Destination string `json:"destination,omitempty"`
	// Guess is true if every use is a guess.
	Guess bool       `json:"guess"`
	Uses  []ImageUse `json:"uses"`
	// CollidesWith is another image of the list that has the same destination.
	CollidesWith string `json:"collidesWith,omitempty"`
}

// List returns each image once, sorted, with its name in this registry. Names that mean the same,
// such as busybox and docker.io/library/busybox:latest, are one image unless the layout parts them.
func (p Private) List(uses []ImageUse) ([]ListedImage, error) {
	prefix, err := p.prefix()
	if err != nil {
		return nil, err
	}
	images := []ListedImage{}
	positions, sources := map[[2]string]int{}, map[string]string{}
	for _, use := range uses {
		destination, err := p.Resolve(use.Image)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", use, err)
		}
		from, to := fullName(use.Image), fullName(destination)
		i, listed := positions[[2]string{from, to}]
		if !listed {
			image := ListedImage{Image: use.Image, Guess: true}
			if prefix != "" {
				image.Destination = destination
			}
			if from != to {
				image.CollidesWith, sources[to] = sources[to], use.Image
			}
			i, positions[[2]string{from, to}], images = len(images), len(images), append(images, image)
		}
		images[i].Uses, images[i].Guess = append(images[i].Uses, use), images[i].Guess && use.Guess
	}
	slices.SortFunc(images, func(a, b ListedImage) int { return cmp.Compare(a.Image, b.Image) })
	return images, nil
}

// fullName adds the defaults that a valid name leaves out.
func fullName(image string) string {
	name, _ := parseImage(image)
	return name.repository() + cmp.Or(name.version(), ":latest")
}
