package probe

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/internal/tools/images"
)

func archive(t testing.TB, files ...images.File) []byte {
	data, err := images.Tar(files...)
	require.NoError(t, err)
	return data
}

func TestLayersMayBePlainOrPacked(t *testing.T) {
	plain := archive(t, images.Regular("bin/sh", 0o755, []byte("#!/dash")))
	var gzipped bytes.Buffer
	packer := gzip.NewWriter(&gzipped)
	_, err := packer.Write(plain)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)

	for _, layer := range [][]byte{plain, gzipped.Bytes(), encoder.EncodeAll(plain, nil)} {
		files := newTree(1<<20, 10)
		require.NoError(t, files.applyLayer(t.Context(), bytes.NewReader(layer)))
		assert.Equal(t, "/dash", files.root.children["bin"].children["sh"].program.interpreter)
	}
}

// endless repeats its bytes forever.
type endless struct {
	pattern []byte
	read    int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.pattern[e.read%len(e.pattern):])
	e.read += n
	return n, nil
}

func TestABombIsRefusedByItsHeader(t *testing.T) {
	var header bytes.Buffer
	require.NoError(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "bomb", Size: 1 << 40}))
	zeros := &endless{pattern: make([]byte, 512)}
	err := newTree(2<<30, 10).applyLayer(t.Context(), io.MultiReader(&header, zeros))
	assert.ErrorContains(t, err, "larger than the limit")
	assert.Less(t, zeros.read, 1<<20)
}

func TestAnEndlessLayerMeetsALimit(t *testing.T) {
	const trailer = 1024
	for want, file := range map[string]images.File{
		"limit of 1000 entries":  images.Regular("small", 0o644, nil),
		"limit of 1048576 bytes": images.Regular("large", 0o644, make([]byte, 64<<10)),
		"longer than 4096 bytes": images.Regular(strings.Repeat("a/", 4096)+"x", 0o644, nil),
	} {
		entry := archive(t, file)
		assert.ErrorContains(t, newTree(1<<20, 1000).applyLayer(t.Context(), &endless{pattern: entry[:len(entry)-trailer]}), want)
	}
}

func FuzzLayerWalk(f *testing.F) {
	link, file := images.Symlink, images.Regular
	f.Add(archive(f, file("usr/bin/sh", 0o755, registrytest.ELF(elf.EM_X86_64, "/lib/ld.so")), link("bin", "usr/bin")), archive(f, file("bin/.wh.sh", 0, nil)), "sh")
	f.Add(archive(f, link("a", "b/../a"), images.Folder("b"), file("run", 0o755, []byte("#!/a x"))), archive(f, images.HardLink("b/c", "run"), file(".wh..wh..opq", 0, nil)), "/b/c")
	f.Fuzz(func(t *testing.T, lower, upper []byte, command string) {
		const maxEntries = 200
		files := newTree(1<<20, maxEntries)
		if files.applyLayer(t.Context(), bytes.NewReader(lower)) != nil || files.applyLayer(t.Context(), bytes.NewReader(upper)) != nil {
			return
		}
		require.LessOrEqual(t, countFiles(files.root), maxEntries)

		st := subject{pod: new(corev1.PodSpec)}.newStart(files, imageConfig{}, platform{"linux", "amd64", ""}, "image")
		if st.run(command, 0) == nil && strings.Contains(command, "/") {
			found, _, err := st.find("/"+command, true)
			require.NoError(t, err)
			require.True(t, found.mode.IsRegular() && found.mode&0o111 != 0, "%s passed with mode %s", command, found.mode)
		}
	})
}

func countFiles(folder *file) (n int) {
	for _, child := range folder.children {
		n += 1 + countFiles(child)
	}
	return n
}
