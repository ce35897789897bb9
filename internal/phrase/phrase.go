// Package phrase words the pieces that reasons, errors and tables share.
package phrase

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Duration reads like kubectl's ages, as in "9h". A negative one, from clocks that differ, is "0s".
func Duration(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// Count reads like "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some joins the first few of a list, and counts the rest.
func Some(list []string) string {
	const named = 5
	return Sample(list[:min(len(list), named)], len(list))
}

// Sample joins the names that were kept of a larger total, as in "a, b and 7 more".
func Sample(names []string, total int) string {
	text := strings.Join(names, ", ")
	if more := total - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Printable spells control characters, line breaks among them, as Go escapes.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == utf8.RuneError || !strconv.IsPrint(r) }) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

var plainWord = regexp.MustCompile(`^[\w./:=,@-]+$`)

// Shell writes words as a command line, each quoted if a shell would not take it as it is.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
