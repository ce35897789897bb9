// Package images builds container images of the example programs, without a daemon or a base image.
package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// File is one entry of a layer.
type File struct {
	tar.Header
	Content []byte
}

// Regular is a file with a mode and content.
func Regular(name string, mode int64, content []byte) File {
	return File{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content}
}

// Folder is a directory that anyone may enter.
func Folder(name string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}}
}

// Symlink is a symbolic link.
func Symlink(name, target string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// HardLink is a second name for a file.
func HardLink(name, target string) File {
	return File{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o755}}
}

// Tar archives files. Equal files give equal bytes.
func Tar(files ...File) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, file := range files {
		if err := archive.WriteHeader(&file.Header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

// Assemble makes a Linux image of layers.
func Assemble(architecture string, config v1.Config, layers ...[]File) (v1.Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	for _, files := range layers {
		archive, err := Tar(files...)
		if err != nil {
			return nil, err
		}
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil },
			tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.BestSpeed), tarball.WithCompressedCaching)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// Index makes one multi-platform image of several.
func Index(builds ...v1.Image) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, image := range builds {
		config, err := image.ConfigFile()
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index, nil
}

// Compile builds Go packages as static Linux programs into a folder.
func Compile(ctx context.Context, architecture, into string, packages ...string) error {
	build := exec.CommandContext(ctx, "go", append([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", into + string(filepath.Separator)}, packages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build for %s: %w\n%s", architecture, err, output)
	}
	return nil
}

// OfProgram makes an image that holds a static program as its entrypoint, CA roots, and nothing
// else. It runs as an unprivileged user.
func OfProgram(architecture, path string) (v1.Image, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := caRoots()
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	return Assemble(architecture, v1.Config{Entrypoint: []string{"/" + name}, User: "65532:65532"},
		[]File{Folder("etc"), Folder("etc/ssl"), Folder("etc/ssl/certs"), Regular("etc/ssl/certs/ca-certificates.crt", 0o644, roots)},
		[]File{Regular(name, 0o755, program)})
}

// caRoots returns this machine's CA bundle, or the one that $SSL_CERT_FILE names.
func caRoots() ([]byte, error) {
	candidates := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
	if chosen := os.Getenv("SSL_CERT_FILE"); chosen != "" {
		candidates = []string{chosen}
	}
	for _, path := range candidates {
		if bundle, err := os.ReadFile(path); err == nil && x509.NewCertPool().AppendCertsFromPEM(bundle) {
			return bundle, nil
		}
	}
	return nil, fmt.Errorf("no CA certificates in %q: set SSL_CERT_FILE to a PEM bundle", candidates)
}
