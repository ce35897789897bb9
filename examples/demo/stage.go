package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// stage is the cluster that the scenes play on.
type stage struct {
	config  *rest.Config
	client  client.Client
	cluster *cleanup.Cluster
}

// create creates objects in order, and their namespace if it is new.
func (s stage) create(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if name := object.GetNamespace(); name != "" {
			if err := s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
		}
		if err := testcluster.Create(ctx, s.client, object); err != nil {
			return err
		}
	}
	return nil
}

// planAndClean shows a pipeline's plan, applies it, and shows what was spared.
func (s stage) planAndClean(ctx context.Context, pipeline cleanup.Pipeline) error {
	plan, err := pipeline.Plan(ctx, s.cluster)
	if err := errors.Join(err, show("The plan", plan)); err != nil {
		return err
	}
	return s.clean(ctx, pipeline)
}

// clean runs a pipeline, and shows the kept objects too.
func (s stage) clean(ctx context.Context, pipeline cleanup.Pipeline) error {
	var kept []cleanup.Entry
	pipeline.Observers = []cleanup.Observer{cleanup.ObserverFunc(func(_ context.Context, seen cleanup.Observation) {
		if seen.Outcome == cleanup.Kept {
			kept = append(kept, seen.Entry)
		}
	})}
	report, err := pipeline.Run(ctx, s.cluster)
	report.Entries = append(report.Entries, kept...)
	slices.SortFunc(report.Entries, func(a, b cleanup.Entry) int {
		return strings.Compare(string(a.Outcome)+a.String(), string(b.Outcome)+b.String())
	})
	return errors.Join(err, show("What went, and what was spared", report))
}

func show(heading string, report *cleanup.Report) error {
	fmt.Printf("\n%s:\n", heading)
	return cli.WriteTable(os.Stdout, report)
}
