package testcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	etcdVersion     = "v3.5.21"
	downloadTimeout = 10 * time.Minute
	maxDownload     = 512 << 20
)

// downloads fetches the builds that the Kubernetes and etcd projects publish, with their checksums.
type downloads struct{ kubernetes, etcd, os, arch string }

func officialDownloads() downloads {
	return downloads{"https://dl.k8s.io/release", "https://github.com/etcd-io/etcd/releases/download", runtime.GOOS, runtime.GOARCH}
}

func (d downloads) fetch(ctx context.Context, version string, names []string, into string) error {
	if d.os != "linux" {
		return errors.New("server programs are published for Linux only")
	}
	if err := os.MkdirAll(filepath.Join(into, "bin"), 0o755); err != nil {
		return err
	}
	for _, name := range names {
		program, err := d.program(ctx, version, name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(into, "bin", name), program, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (d downloads) program(ctx context.Context, version, name string) ([]byte, error) {
	if name != "etcd" {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", d.kubernetes, version, d.arch, name)
		return getVerified(ctx, url, url+".sha256")
	}
	release := d.etcd + "/" + etcdVersion
	archive, err := getVerified(ctx, fmt.Sprintf("%s/etcd-%s-linux-%s.tar.gz", release, etcdVersion, d.arch), release+"/SHA256SUMS")
	if err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("find etcd in its archive: %w", err)
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
			return io.ReadAll(files)
		}
	}
}

// getVerified takes a checksum file that holds either the bare sum, or lines of sums and names.
func getVerified(ctx context.Context, url, checksumsURL string) ([]byte, error) {
	checksums, err := get(ctx, checksumsURL)
	if err != nil {
		return nil, err
	}
	content, err := get(ctx, url)
	if err != nil {
		return nil, err
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	for line := range strings.Lines(string(checksums)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == sum && (len(fields) == 1 || strings.TrimPrefix(fields[1], "*") == path.Base(url)) {
			return content, nil
		}
	}
	return nil, fmt.Errorf("%s does not have the checksum in %s", url, checksumsURL)
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: downloadTimeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxDownload))
}
