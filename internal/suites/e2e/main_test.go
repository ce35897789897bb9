//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesweep/kubesweep/internal/testing/onenode"
	"github.com/kubesweep/kubesweep/internal/tools/images"
)

func TestMain(m *testing.M) {
	if !onenode.Isolated() {
		exitOn(buildAndIsolate())
		os.Exit(0)
	}
	log.SetLogger(logr.Discard())
	exitOn(onenode.Start(context.Background()))
	os.Exit(m.Run())
}

func buildAndIsolate() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	programs, err := os.MkdirTemp("", "kubesweep-e2e-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(programs)) }()

	var packages []string
	for _, name := range []string{"agent-teardown", "cordon-check", "image-check", "job-reaper", "kubesweep", "longhorn-nodes", "predelete-hook"} {
		packages = append(packages, "github.com/kubesweep/kubesweep/examples/"+name)
	}
	if err := images.Compile(ctx, runtime.GOARCH, programs, packages...); err != nil {
		return err
	}
	return onenode.Isolate(ctx, programs)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}
