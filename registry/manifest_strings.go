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
	variable = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
	// A template can put anything before or after the part that is written out.
	placeholder = regexp.MustCompile(`\$[({]|\{\{`)
	// In a text without structure, these may belong to any image.
	versionName  = regexp.MustCompile(`(?i)(tag|version|digest)\b`)
	registryName = regexp.MustCompile(`(?i)(\w*registry|\bhub)["']?[:= ]+["']?[\w-]+[.:]\w`)
)

// endsWord leaves braces and dollars within a word, so that half of a template is no image.
func endsWord(r rune) bool { return r <= ' ' || strings.ContainsRune("\"'`=,;[]", r) }

func isFlag(text string) bool {
	return len(text) > 1 && text[0] == '-' && !strings.ContainsAny(text, "= \n")
}

// scanString finds the images in a string: the string itself, a document in it, or its words.
func (s *scanner) scanString(node *yamltext.Node, by hint) {
	text := strings.TrimSpace(node.Text())
	if s.inField() {
		by = declared
	}
	if by == sensitive || text == "" {
		return
	}
	if how := s.judge(text, by); how != noImage {
		s.add(node, strings.Index(node.Text(), text), text, how)
		return
	}
	before := len(s.found.images) + len(s.warnings)
	if !s.scanEmbedded(node, text, by) {
		s.scanWords(node, by)
	}
	if by >= named && len(s.found.images)+len(s.warnings) == before && isTemplate(text) && !s.isForeign() {
		s.warnNotAnImage()
	}
}

func isTemplate(text string) bool {
	return !strings.Contains(text, "\n") && (placeholder.MatchString(text) || strings.HasPrefix(text, "ko://"))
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
	defer func(outer []scope) { s.scopes = outer }(s.scopes)
	s.scopes = nil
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
	if !strings.ContainsAny(node.Text(), ":= ,\n") {
		return
	}
	var offset int
	outer := len(s.scopes)
	defer func() { s.scopes = s.scopes[:outer] }()
	var previous string
	for line := range strings.Lines(node.Text()) {
		start, end := offset, 0
		if offset += len(line); strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		var list hint      // of the values before a comma
		var templated bool // the line has an image that a template makes
		for value := range strings.FieldsFuncSeq(line, endsWord) {
			at := end + strings.Index(line[end:], value)
			separator := line[end:at]
			if end = at + len(value); value == `\` || value == ":" && previous != "" {
				previous += strings.Trim(value, `\`)
				continue
			}
			own := wordHint(previous, separator)
			if separator == "," {
				own = list
			}
			if !strings.HasPrefix(line[end:], "=") && own != sensitive {
				if own >= named && len(s.scopes) == outer {
					s.scopes = append(s.scopes, scopeOfText(node.Text()))
				}
				s.scanWord(node, start+at, value, previous, inherit(own, by), templated)
			}
			templated = templated || (own >= named && placeholder.MatchString(value))
			previous, list = value, min(own, related)
		}
		if !strings.HasSuffix(strings.TrimSpace(line), `\`) {
			previous = ""
		}
	}
}

func scopeOfText(text string) scope {
	in := scope{hasVersion: versionName.MatchString(text)}
	if match := registryName.FindStringSubmatch(text); match != nil {
		in.registryKey = match[1]
	}
	return in
}

func wordHint(name, separator string) hint {
	assigned := strings.Contains(separator, "=")
	switch {
	case isFlag(name), assigned && variable.MatchString(name):
		return keyHint(name)
	case assigned, strings.HasSuffix(name, ":"):
		return min(keyHint(name), named)
	}
	return unrelated
}

// scanWord asks more of a word in a text than of a whole value: it may be part of a sentence or a query.
func (s *scanner) scanWord(node *yamltext.Node, at int, value, previous string, by hint, templated bool) {
	isSetting := isFlag(previous) || variable.MatchString(previous)
	if isSetting || by >= named {
		s.names = append(s.names, strings.TrimSuffix(previous, ":"))
		defer func() { s.names = s.names[:len(s.names)-1] }()
	}
	if isSetting && s.inField() {
		by = declared
	}
	switch how := s.judge(value, by); {
	case by >= named && strings.Contains(value, "/") && placeholder.MatchString(value), templated && strings.HasPrefix(value, "}}/"):
		s.warnNotAnImage()
	case how == certain, strings.Contains(value, "/"), isSetting && by >= named, templated && how == onlyLooks:
		s.add(node, at, value, how)
	}
}
