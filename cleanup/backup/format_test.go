package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// FuzzLoad mends each checksum, so that the records behind it are reached.
func FuzzLoad(f *testing.F) {
	paths, err := filepath.Glob("../../examples/kubesweep/testdata/v[12]*/*.jsonl")
	require.NoError(f, err)
	for _, path := range paths {
		sample, err := os.ReadFile(path)
		require.NoError(f, err)
		for text := range bytes.Lines(sample) {
			var l line
			require.NoError(f, json.Unmarshal(text, &l))
			f.Add([]byte(l.Record), text)
		}
	}
	f.Fuzz(func(t *testing.T, record, rest []byte) {
		file := fmt.Appendf(nil, "{\"version\":2,\"record\":%s,\"sha256\":%q}\n%s", record, checksum(record), rest)
		from := fstest.MapFS{filepath.Base(paths[0]): {Data: file}}
		_, _ = History{From: from}.Read()
		sel, errs := Restore{From: from}.choose(nil)
		if sel == nil {
			require.NotEmpty(t, errs)
			return
		}
		levels := inLevels(sel)
		require.Len(t, slices.Concat(levels...), len(sel.chosen))
		(&restorer{selection: sel}).eachObject(sel.chosen, func(s *saved, object *unstructured.Unstructured) error {
			assert.Equal(t, s.Kind, withoutServerFields(object).GetKind())
			return nil
		})
	})
}
