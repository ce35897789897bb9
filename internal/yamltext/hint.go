package yamltext

import (
	"regexp"
	"strings"
)

var pasteMistakes = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^\uFEFF?```"), "remove the Markdown fence (```)"},
	{regexp.MustCompile(`(?m)^ *\t+[\w"'-][^\s:]*(:| [\w"'])`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)^\.\.\.\s*\n\w`), "separate objects with ---"},
	{regexp.MustCompile(`(?m)^ *\x{A0}|:\x{A0}`), "replace the no-break spaces (U+00A0) with plain ones"},
}

// Advice names what an editor or a web page may have put into a text that is not valid YAML, since
// the parser's message does not. It is empty, or starts with a semicolon. It quotes nothing.
func Advice(text string) string {
	var advice strings.Builder
	for _, mistake := range pasteMistakes {
		if mistake.pattern.MatchString(text) {
			advice.WriteString("; " + mistake.advice)
		}
	}
	return advice.String()
}
