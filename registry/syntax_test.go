package registry_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/registry"
)

func TestASyntaxErrorNamesWhatWasPastedIn(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nkind: Pod\n```\n":                "remove the Markdown fence",
		"metadata:\n\tname: web\n":                 "indent with spaces, not tabs",
		"kind:\u00a0Pod\nmetadata:\n  name: web\n": "no-break spaces",
	} {
		_, err := registry.ReadManifest(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
		_, err = registry.ParseMirrorSets(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
		_, err = registry.ParseMirrors(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}
