package testcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// releaseServer lays files out as the Kubernetes and etcd projects publish them.
func releaseServer(t *testing.T, apiServerSum string) (source, *atomic.Int64) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{"etcdctl", "etcd"} {
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "etcd-" + etcdVersion + "-linux-arm64/" + name, Size: int64(len(name))}))
		_, err := files.Write([]byte(name))
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(files.Close(), zipped.Close()))

	tarball := "etcd-" + etcdVersion + "-linux-arm64.tar.gz"
	published := map[string]string{
		"/k8s/v1.34.3/bin/linux/arm64/kube-apiserver":        "kube-apiserver",
		"/k8s/v1.34.3/bin/linux/arm64/kube-apiserver.sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(apiServerSum))),
		"/etcd/" + etcdVersion + "/" + tarball:               archive.String(),
		"/etcd/" + etcdVersion + "/SHA256SUMS":               fmt.Sprintf("00  other.zip\n%x  %s\n", sha256.Sum256(archive.Bytes()), tarball),
	}
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if content, ok := published[r.URL.Path]; ok {
			fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return source{"downloads", downloads{server.URL + "/k8s", server.URL + "/etcd", "linux", "arm64"}.fetch}, &requests
}

var unavailable = source{"conda-forge", func(context.Context, string, []string, string) error { return errors.New("no micromamba") }}

func TestConcurrentFindersDownloadOnce(t *testing.T) {
	downloads, requests := releaseServer(t, "kube-apiserver")
	f := finder{version: "1.34.3", cache: t.TempDir(), sources: []source{unavailable, downloads}}
	var finders sync.WaitGroup
	for range 4 {
		finders.Go(func() {
			found, err := f.find(t.Context(), []string{"etcd", "kube-apiserver"})
			assert.NoError(t, err)
			assert.Len(t, found, 2)
			for name, path := range found {
				content, _ := os.ReadFile(path)
				assert.Equal(t, name, string(content))
			}
		})
	}
	finders.Wait()
	assert.EqualValues(t, 4, requests.Load())
}

func TestAWrongChecksumFailsWithInstructions(t *testing.T) {
	downloads, _ := releaseServer(t, "something else")
	f := finder{version: "1.34.3", cache: t.TempDir(), sources: []source{unavailable, downloads}}

	_, err := f.find(t.Context(), []string{"kube-apiserver"})

	for _, want := range []string{"no micromamba", "does not have the checksum", "set KUBEBUILDER_ASSETS"} {
		assert.ErrorContains(t, err, want)
	}
	assert.NoFileExists(t, filepath.Join(f.dir(), "kube-apiserver"))
}

func TestAssetsComeFirstAndTheRestIsFetched(t *testing.T) {
	downloads, _ := releaseServer(t, "kube-apiserver")
	f := finder{version: "1.34.3", assets: t.TempDir(), cache: t.TempDir(), sources: []source{downloads}}
	require.NoError(t, os.WriteFile(filepath.Join(f.assets, "etcd"), nil, 0o700))

	found, err := f.find(t.Context(), []string{"etcd", "kube-apiserver"})

	require.NoError(t, err)
	assert.Equal(t, map[string]string{"etcd": filepath.Join(f.assets, "etcd"), "kube-apiserver": filepath.Join(f.dir(), "kube-apiserver")}, found)
}
