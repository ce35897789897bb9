package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// encode escapes what the encoders let through, such as the bidirectional overrides.
func encode(out io.Writer, format string, value any) error {
	document, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if format != formatYAML {
		return writeEscaped(out, string(document)+"\n", jsonEscape)
	}
	var escaped bytes.Buffer // the YAML parser refuses raw control characters
	if err := writeEscaped(&escaped, string(document), yamlEscape); err != nil {
		return err
	}
	if document, err = yaml.JSONToYAML(escaped.Bytes()); err != nil {
		return err
	}
	var tree yamlv3.Node
	if err := yamlv3.Unmarshal(document, &tree); err != nil {
		return err
	}
	quoteUnprintable(&tree)
	var quoted strings.Builder
	encoder := yamlv3.NewEncoder(&quoted)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(&tree); err != nil {
		return err
	}
	return writeEscaped(out, quoted.String(), yamlEscape)
}

// quoteUnprintable chooses the one style in which YAML has escapes.
func quoteUnprintable(node *yamlv3.Node) {
	if strings.ContainsFunc(node.Value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		node.Style = yamlv3.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteUnprintable(child)
	}
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }

func jsonEscape(r rune) (escape string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escape += fmt.Sprintf(`\u%04x`, unit)
	}
	return escape
}

func writeEscaped(out io.Writer, document string, escape func(rune) string) error {
	buffered := bufio.NewWriter(out)
	for _, r := range document {
		if r == '\n' || unicode.IsPrint(r) {
			_, _ = buffered.WriteRune(r) // Flush reports a failure
		} else {
			fmt.Fprint(buffered, escape(r))
		}
	}
	return buffered.Flush()
}
