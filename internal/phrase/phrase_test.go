package phrase_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

func TestPhrases(t *testing.T) {
	for want, got := range map[string]string{
		"9h":                       phrase.Duration(9 * time.Hour),
		"0s":                       phrase.Duration(-time.Minute),
		"1 kind":                   phrase.Count(1, "kind"),
		"0 kinds":                  phrase.Count(0, "kind"),
		"a, b, c, d, e":            phrase.Some(strings.Fields("a b c d e")),
		"a, b, c, d, e and 2 more": phrase.Some(strings.Fields("a b c d e f g")),
		`é 'a'\n\x1b[2J\u202e`:     phrase.Printable("é 'a'\n\x1b[2J\u202e"),
	} {
		assert.Equal(t, want, got)
	}
}
