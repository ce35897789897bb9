package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const (
	formatTable = "table"
	formatJSON  = "json"
)

func writeJSON(out io.Writer, report *cleanup.Report) error {
	document, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	// encoding/json lets through DEL, the C1 controls and the bidirectional overrides.
	buffered := bufio.NewWriter(out)
	for _, r := range string(document) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			_, _ = buffered.WriteRune(r) // Flush reports a failure
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(buffered, `\u%04x`, unit)
		}
	}
	return buffered.Flush()
}

// Escape makes text from a cluster or a file safe for a terminal or a log: control characters,
// line breaks among them, are written as Go escapes.
func Escape(text string) string { return phrase.Printable(text) }
