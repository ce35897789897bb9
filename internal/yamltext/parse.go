package yamltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes = 64 << 20
	maxDepth = 200
	// maxMarks bounds a document's values, each of which takes some hundred bytes to parse.
	maxMarks     = 4_000_000
	maxEmbedding = 4
	// What aliases add may come to this much, and a multiple of the input's size.
	aliasBytes, aliasFactor = 4 << 20, 4

	bom = "\uFEFF"
)

var (
	// ErrLimit is wrapped by the errors for input that is past a limit.
	ErrLimit   = errors.New("a limit is exceeded")
	errTooDeep = fmt.Errorf("%w: values nest more than %d deep", ErrLimit, maxDepth)
	errTooMany = fmt.Errorf("%w: it has more than 4 million lines, commas and brackets; split it with ---", ErrLimit)
	errAliases = fmt.Errorf("%w: aliases expand to more than 4 MiB plus four times the input's size", ErrLimit)

	errTemplate = errors.New("it looks like a template: render it first, as with helm template")
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:found|did not|could not|mapping|block|control|invalid (?:lead|trail))[\w ':,<>\]}-]+)$`)
)

// UTF8 decodes text by its byte order mark, and drops that.
func UTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Read returns up to 64 MiB of text as UTF-8. A UTF-8 byte order mark is kept.
func Read(r io.Reader) (string, error) {
	var text strings.Builder
	err := copyText(&text, r)
	return text.String(), err
}

func copyText(to io.Writer, from io.Reader) error {
	limited := &io.LimitedReader{R: from, N: maxBytes + 1}
	start := make([]byte, len(bom))
	n, err := io.ReadFull(limited, start)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	text := io.MultiReader(bytes.NewReader(start[:n]), limited)
	if string(start) != bom {
		text = UTF8(text)
	}
	if _, err = io.Copy(to, text); limited.N == 0 {
		return errors.New("the input is larger than 64 MiB")
	}
	return err
}

// source is a text that is being parsed: the input, or the value of a string in it.
type source struct {
	text        string
	host        *Node // that string
	depth       int
	aliasBudget *int

	documentsBefore, linesBefore int // in the input
}

// Parse calls visit with each document that is not empty. JSON values may follow each other
// without a separator.
func Parse(text string, visit func(*Node) error) error {
	return (&source{text: text, aliasBudget: new(aliasBytes + aliasFactor*len(text))}).parse(visit)
}

// Embedded parses a string's value as documents of their own.
func (n *Node) Embedded() (documents []*Node, err error) {
	if n.source.depth == maxEmbedding {
		return nil, errors.New("too many documents within documents")
	}
	inner := &source{text: n.value, host: n, depth: n.source.depth + 1, aliasBudget: n.source.aliasBudget}
	err = inner.parse(func(document *Node) error {
		documents = append(documents, document)
		return nil
	})
	return documents, err
}

func (s *source) parse(visit func(*Node) error) error {
	for start, number := 0, s.documentsBefore+1; start < len(s.text); number++ {
		start = len(s.text) - len(strings.TrimPrefix(s.text[start:], bom)) // concatenated files keep theirs
		end := documentEnd(s.text, start)
		if countMarks(s.text[start:end]) > maxMarks {
			return fmt.Errorf("document %d: %w", number, errTooMany)
		}
		documents, err := s.parseJSON(start, end)
		if documents == nil && err == nil {
			documents, err = s.parseYAML(start, end)
		}
		for _, document := range documents {
			if err == nil {
				err = document.countUses(0)
			}
			if err == nil && document.Kind != Null {
				err = visit(document)
			}
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
		start = end
	}
	return nil
}

// countMarks counts what can begin a value.
func countMarks(text string) int {
	marks := max(strings.Count(text, "\n"), strings.Count(text, "\r"))
	for _, mark := range []string{",", "[", "{", "- ", "? "} {
		marks += strings.Count(text, mark)
	}
	return marks
}

// documentEnd finds the next line that is a separator, or the end of one that a byte order mark follows.
func documentEnd[T string | []byte](text T, start int) int {
	for at := start + 1; at+3 <= len(text); at++ {
		if text[at-1] != '\n' && text[at-1] != '\r' {
			continue
		}
		if next := string(text[at : at+3]); next == bom || (next == "---" && (at+3 == len(text) || isSpace(rune(text[at+3])))) {
			return at
		}
	}
	return len(text)
}

func (s *source) parseYAML(start, end int) (documents []*Node, err error) {
	builder := yamlBuilder{source: s, at: start, end: end, line: 1, column: 1, anchors: map[*yaml.Node]*Node{}}
	for decoder := yaml.NewDecoder(strings.NewReader(s.text[start:end])); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, s.describe(err, start, end)
		}
		root, err := builder.build(document.Content[0], 0)
		if err != nil {
			return nil, err
		}
		documents = append(documents, root)
	}
}

// SyntaxError words a YAML parser's error, for a text that begins after that many lines. It leaves
// out the messages that quote the input, which may be a Secret, and then reports false.
func SyntaxError(err error, linesBefore int) (problem string, known bool) {
	match := syntaxError.FindStringSubmatch(err.Error())
	if match == nil {
		return "not valid YAML", false
	}
	if line, err := strconv.Atoi(match[1]); err == nil {
		return fmt.Sprintf("line %d: %s", line+linesBefore, match[2]), true
	}
	return match[2], true
}

func (s *source) describe(err error, start, end int) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return errTooDeep
	}
	if s.host != nil { // many strings are no YAML, and nobody is told why
		return errors.New("not valid YAML")
	}
	problem, _ := SyntaxError(err, s.linesBefore+CountLines(s.text[:start]))
	if strings.Contains(s.text[start:end], "{{") {
		return fmt.Errorf("%s; %w", problem, errTemplate)
	}
	return errors.New(problem + Advice(s.text[start:end]))
}

// parseJSON returns nothing unless the text is JSON objects or arrays throughout. The YAML parser
// refuses some JSON, such as surrogate pairs.
func (s *source) parseJSON(start, end int) (documents []*Node, err error) {
	text := strings.TrimLeft(strings.TrimPrefix(s.text[start:end], "---"), " \t\r\n")
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return nil, nil
	}
	builder := jsonBuilder{source: s, base: end - len(text), decoder: json.NewDecoder(strings.NewReader(text))}
	builder.decoder.UseNumber()
	for strings.TrimLeft(text[builder.decoder.InputOffset():], " \t\r\n") != "" {
		rest := strings.TrimLeft(text[builder.decoder.InputOffset():], " \t\r\n")
		document, err := builder.build(0)
		switch {
		case errors.Is(err, ErrLimit):
			return nil, err
		case err != nil && len(documents) > 0 && rest[0] == '{':
			return nil, fmt.Errorf("JSON value %d is damaged or cut short", len(documents)+1)
		case err != nil:
			return nil, nil //nolint:nilerr // it is no JSON, so it is read as YAML
		}
		documents = append(documents, document)
	}
	return documents, nil
}
