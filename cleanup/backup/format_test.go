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

	"github.com/stretchr/testify/require"
)

// FuzzLoad mends each checksum, so that the records behind it are reached.
func FuzzLoad(f *testing.F) {
	paths, err := filepath.Glob("../../examples/kubesweep/testdata/v1/*.jsonl")
	require.NoError(f, err)
	sample, err := os.ReadFile(paths[0])
	require.NoError(f, err)
	for text := range bytes.Lines(sample) {
		var l line
		require.NoError(f, json.Unmarshal(text, &l))
		f.Add([]byte(l.Record), text)
	}
	f.Fuzz(func(t *testing.T, record, rest []byte) {
		file := fmt.Appendf(nil, "{\"version\":1,\"record\":%s,\"sha256\":%q}\n%s", record, checksum(record), rest)
		chosen, byUID, _ := Restore{From: fstest.MapFS{filepath.Base(paths[0]): {Data: file}}}.load()
		require.Len(t, slices.Concat(inLevels(chosen, byUID)...), len(chosen))
		for _, s := range chosen {
			if s.err == nil {
				require.Equal(t, s.Name, withoutServerFields(s).GetName())
			}
		}
	})
}
