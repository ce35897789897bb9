package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatYAML  = "yaml"
)

// printReport prints all of a report but its errors.
func (f *commonFlags) printReport(streams Streams, name string, report *cleanup.Report, whyKept string) error {
	for _, warning := range report.Warnings {
		fmt.Fprintf(streams.Err, "%s: warning: %s\n", name, Escape(warning))
	}
	switch {
	case f.format == formatJSON || f.format == formatYAML:
		return encode(streams.Out, f.format, report)
	case len(report.Counts) > 0 || len(report.Volumes) > 0 || len(report.Errors) == 0:
		return writeTable(streams.Out, report, f.showDoubtful, whyKept)
	}
	return nil
}

func encode(out io.Writer, format string, value any) error {
	if format != formatYAML {
		return writeJSON(out, value)
	}
	var escaped bytes.Buffer // the YAML parser refuses raw control characters
	if err := writeEscaped(&escaped, value, func(r rune) string { return fmt.Sprintf(`\U%08x`, r) }); err != nil {
		return err
	}
	document, err := yaml.JSONToYAML(escaped.Bytes())
	if err != nil {
		return err
	}
	_, err = out.Write(document)
	return err
}

func writeJSON(out io.Writer, value any) error {
	return writeEscaped(out, value, func(r rune) (escape string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	})
}

func writeEscaped(out io.Writer, value any, escape func(rune) string) error {
	document, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// encoding/json lets through DEL, the C1 controls and the bidirectional overrides.
	buffered := bufio.NewWriter(out)
	for _, r := range string(document) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			_, _ = buffered.WriteRune(r) // Flush reports a failure
		} else {
			fmt.Fprint(buffered, escape(r))
		}
	}
	return buffered.Flush()
}

// Escape makes text from a cluster or a file safe for a terminal or a log: control characters,
// line breaks among them, are written as Go escapes.
func Escape(text string) string { return phrase.Printable(text) }

// Closest returns the choice that a word is most likely a misspelling of, or "".
func Closest(word string, choices []string) string { return phrase.Closest(word, choices) }
