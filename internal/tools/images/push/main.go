// Command push builds programs into images and pushes them, for "make images". It logs in as
// Docker would.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubesweep/kubesweep/internal/tools/images"
	"github.com/kubesweep/kubesweep/registry"
)

func main() {
	var r release
	flag.StringVar(&r.registry, "registry", "", "where to push, as HOST[:PORT][/PATH]")
	flag.StringVar(&r.tag, "tag", "", "the images' tag")
	architectures := flag.String("architectures", "amd64 arm64", "what to build for")
	flag.Parse()
	r.architectures, r.packages = strings.Fields(*architectures), flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := r.push(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "push:", err)
		os.Exit(1)
	}
}

type release struct {
	registry, tag           string
	architectures, packages []string
}

// push pushes each package as REGISTRY/kubesweep/NAME:TAG, and prints those names.
func (r release) push(ctx context.Context, out io.Writer) (err error) {
	if strings.TrimSpace(r.registry) == "" || r.tag == "" || len(r.architectures) == 0 || len(r.packages) == 0 {
		return errors.New("a registry, a tag, an architecture and a program are required, as in: make images REGISTRY=registry.example.com TAG=v1")
	}
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	targets := make([]name.Reference, len(r.packages))
	for i, pkg := range r.packages {
		resolved, err := registry.Private{Address: r.registry}.Resolve("kubesweep/" + path.Base(pkg) + ":" + r.tag)
		if err != nil {
			return err
		}
		if targets[i], err = name.ParseReference(resolved); err != nil {
			return err
		}
	}
	// Before minutes of compiling.
	if err := remote.CheckPushPermission(targets[0], authn.DefaultKeychain, remote.DefaultTransport); err != nil {
		return fmt.Errorf("cannot push to %s: %w", targets[0].Context(), err)
	}

	dir, err := os.MkdirTemp("", "kubesweep-images-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, architecture := range r.architectures {
		if err := images.Compile(ctx, architecture, filepath.Join(dir, architecture), r.packages...); err != nil {
			return err
		}
	}
	for i, pkg := range r.packages {
		builds := make([]v1.Image, len(r.architectures))
		for j, architecture := range r.architectures {
			if builds[j], err = images.OfProgram(architecture, filepath.Join(dir, architecture, path.Base(pkg))); err != nil {
				return err
			}
		}
		index, err := images.Index(builds...)
		if err == nil {
			err = remote.WriteIndex(targets[i], index, login, remote.WithContext(ctx))
		}
		if err != nil {
			return fmt.Errorf("push %s: %w", targets[i], err)
		}
		fmt.Fprintln(out, targets[i])
	}
	return nil
}
