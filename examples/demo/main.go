// Command demo starts a throwaway Kubernetes control plane, litters it, and cleans it, scene by
// scene. It touches no other cluster, and leaves nothing behind but cached binaries.
//
//	go run ./examples/demo
//	go run ./examples/demo --keep
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func main() {
	keep := flag.Bool("keep", false, "afterwards, litter the cluster again and leave it up until Ctrl-C")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Printf("Starting Kubernetes %s with its garbage collector...\n", testcluster.Version())
	server, err := testcluster.Start(ctx, testcluster.Options{
		Controllers: []string{"garbagecollector", "namespace", "persistentvolume-binder", "pvc-protection", "pv-protection"},
		CRDs: []*apiextensionsv1.CustomResourceDefinition{
			testcluster.CRD(longhorn, "Node"), testcluster.CRD(longhorn, "Replica"), testcluster.CRD(longhorn, "Engine"), testcluster.CRD(flux, "HelmRelease", "hr"),
		},
		Progress: func(step string) { fmt.Println(step) },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()

	s := stage{config: server.Config}
	if s.client, err = client.New(server.Config, client.Options{}); err != nil {
		return err
	}
	if s.cluster, err = cleanup.Connect(server.Config); err != nil {
		return err
	}
	for i, scene := range scenes() {
		fmt.Printf("\n== %d. %s\n", i+1, scene.title)
		if err := scene.play(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", scene.title, err)
		}
	}
	if !keep {
		return nil
	}
	return s.stayUp(ctx, server.Kubeconfig)
}

func (s stage) stayUp(ctx context.Context, kubeconfig string) error {
	for _, litter := range []func(context.Context, string) error{s.litterJobs, s.litterTTLs, s.litterSettings} {
		if err := litter(ctx, "playground"); err != nil {
			return err
		}
	}
	fmt.Printf(`
The cluster stays up until Ctrl-C, with fresh litter in namespace playground. In another terminal:

  export KUBECONFIG=%s
  go install ./examples/kubesweep
  kubesweep job-reaper -n playground --dry-run --tree

docs/tutorial.md goes on from there.
`, kubeconfig)
	<-ctx.Done()
	return nil
}
