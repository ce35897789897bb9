package registry

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Corrections overrule the scan of a manifest. In a glob, * is any text, slashes and dots
// included, and ? is one character.
type Corrections struct {
	// Exclude holds globs of images that are neither listed nor moved. A glob may match a name as it
	// is written or in full, with or without its tag. It beats the other corrections.
	Exclude []string
	// Images are listed whether or not the manifest names them. A guess at one of them is certain,
	// and takes its tag if it has none.
	Images []string
	// Fields holds globs of the places that hold a whole image name: an [ImageUse.Path], or the name
	// of a key, a variable or a flag. "KIND:" in front limits one to a kind.
	Fields []string
}

// Validate checks the images' names, and that no glob is empty.
func (c Corrections) Validate() error {
	_, err := c.compile()
	return err
}

type corrections struct {
	exclude, fields []glob
	images          []string
}

type glob struct {
	written string
	pattern *regexp.Regexp
}

func (c Corrections) compile() (compiled corrections, err error) {
	for _, image := range c.Images {
		if _, err := parseImage(image); err != nil {
			return compiled, err
		}
	}
	compiled.images = slices.Clone(c.Images)
	if compiled.exclude, err = compileGlobs(c.Exclude); err == nil {
		compiled.fields, err = compileGlobs(c.Fields)
	}
	return compiled, err
}

func compileGlobs(written []string) (globs []glob, err error) {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	for _, text := range written {
		if strings.TrimSpace(text) == "" {
			return nil, errors.New("a glob is empty")
		}
		pattern, err := regexp.Compile("^" + wildcards.Replace(regexp.QuoteMeta(text)) + "$")
		if err != nil {
			return nil, fmt.Errorf("%q is not a valid glob", text)
		}
		globs = append(globs, glob{text, pattern})
	}
	return globs, nil
}

func (s *scanner) matches(globs []glob, texts ...string) (found bool) {
	for _, glob := range globs {
		if slices.ContainsFunc(texts, glob.pattern.MatchString) {
			found, s.matched[glob] = true, true
		}
	}
	return found
}

func (s *scanner) unmatched() (written []string) {
	for _, glob := range slices.Concat(s.exclude, s.fields) {
		if !s.matched[glob] {
			written = append(written, glob.written)
		}
	}
	return written
}

func (s *scanner) isExcluded(image string) bool {
	if len(s.exclude) == 0 {
		return false
	}
	name, _ := parseImage(image)
	return s.matches(s.exclude, image, strings.TrimSuffix(image, name.version()), fullName(image), name.repository(), name.repository()+":"+name.tag)
}

// inField reports whether the user said that the current place, or one some steps below it, holds an image.
func (s *scanner) inField(steps ...string) bool {
	if len(s.fields) == 0 {
		return false
	}
	places := []string{joinPath(slices.Concat(s.path, steps))}
	if len(s.names) > 0 {
		name := s.names[len(s.names)-1]
		places = append(places, name, strings.TrimLeft(name, "-"))
	}
	for _, place := range places {
		places = append(places, s.object.Kind+":"+place)
	}
	return s.matches(s.fields, places...)
}

// confirm reports whether the user added this image, and the tag that they gave if it has none.
func (c corrections) confirm(image string) (version string, confirmed bool) {
	name, _ := parseImage(image)
	for _, added := range c.images {
		switch other, _ := parseImage(added); {
		case other.repository() != name.repository():
		case name.version() == "":
			return other.version(), true
		case other == name:
			return "", true
		}
	}
	return "", false
}

// addedUses stands in for the added images that the manifest does not name.
func (s *scanner) addedUses(found []ImageUse) (uses []ImageUse) {
	for _, image := range s.images {
		full := fullName(image)
		if !s.isExcluded(image) && !slices.ContainsFunc(found, func(use ImageUse) bool { return !use.Guess && fullName(use.Image) == full }) {
			uses = append(uses, ImageUse{Image: image, Added: true})
		}
	}
	return uses
}
