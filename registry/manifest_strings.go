package registry

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/yamltext"
)

var (
	// Braces and dollars stay within a token, so that half of a template is no image.
	token    = regexp.MustCompile("[^\\s\"'`=,;\\[\\]]+")
	variable = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
	// A template can put anything before or after the part that is written out.
	placeholder = regexp.MustCompile(`\$[({]|\{\{`)
)

func isFlag(text string) bool {
	return len(text) > 1 && text[0] == '-' && !strings.ContainsAny(text, "= \n")
}

// scanString finds the images in a string: the string itself, a document in it, or its words.
func (s *scanner) scanString(node *yamltext.Node, by hint) {
	text := strings.TrimSpace(node.Text())
	if by == sensitive || text == "" {
		return
	}
	if how := judge(text, by); how != noImage {
		s.add(node, strings.Index(node.Text(), text), text, "", how)
		return
	}
	before := len(s.images)
	if !s.scanEmbedded(node, text, by) {
		s.scanWords(node, by)
	}
	if by == explicit && len(s.images) == before && (placeholder.MatchString(text) || strings.HasPrefix(text, "ko://")) {
		s.warnNotAnImage()
	}
}

// scanEmbedded reports whether the string is YAML or JSON. A script or a template is not.
func (s *scanner) scanEmbedded(node *yamltext.Node, text string, by hint) bool {
	mayBeBlock := strings.Contains(node.Text(), "\n") && strings.Contains(text, ":")
	if text[0] != '{' && text[0] != '[' && !mayBeBlock {
		return false
	}
	documents, err := node.Embedded()
	if errors.Is(err, yamltext.ErrLimit) {
		s.err = cmp.Or(s.err, err)
		return true
	}
	if err != nil || strings.HasPrefix(text, "#!") || slices.ContainsFunc(documents, isProse) {
		return false
	}
	for _, document := range documents {
		if kind := document.Get("kind").Text(); kind != "" && document.Get("apiVersion") != nil {
			s.scanObject(kind, document)
		} else {
			s.scanValue(document, "", min(by, related))
		}
	}
	return true
}

// isProse recognises text that is YAML only by chance, as when a command has a colon in it.
func isProse(document *yamltext.Node) bool {
	return document.Kind < yamltext.List ||
		(!document.Flow && slices.ContainsFunc(document.Fields, func(f yamltext.Field) bool { return strings.ContainsAny(f.Key, " =") }))
}

// scanWords reads arguments, scripts, lists and other formats, in which a value follows its name:
// --x-image=V, --x-image V, X_IMAGE=V or image: V.
func (s *scanner) scanWords(node *yamltext.Node, by hint) {
	var offset int
	var previous string
	for line := range strings.Lines(node.Text()) {
		start, end := offset, 0
		if offset += len(line); strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		var list hint // of the values before a comma
		for _, bounds := range token.FindAllStringIndex(line, -1) {
			value, separator := line[bounds[0]:bounds[1]], line[end:bounds[0]]
			if end = bounds[1]; value == `\` || value == ":" && previous != "" {
				previous += strings.Trim(value, `\`)
				continue
			}
			own := wordHint(previous, separator)
			if separator == "," {
				own = list
			}
			if !strings.HasPrefix(line[end:], "=") && own != sensitive {
				s.add(node, start+bounds[0], value, "", judgeWord(value, inherit(own, by)))
			}
			previous, list = value, min(own, related)
		}
		if !strings.HasSuffix(strings.TrimSpace(line), `\`) {
			previous = ""
		}
	}
}

func wordHint(name, separator string) hint {
	assigned := strings.Contains(separator, "=")
	switch {
	case isFlag(name), assigned && variable.MatchString(name):
		return settingHint(name)
	case assigned, strings.HasSuffix(name, ":"):
		return min(keyHint(name), named)
	}
	return unrelated
}

// judgeWord asks more of a word in a text than of a whole value: it may be part of a sentence or a query.
func judgeWord(value string, by hint) certainty {
	how := judge(value, by)
	if how == guess && !strings.Contains(value, "/") {
		return noImage
	}
	return how
}
