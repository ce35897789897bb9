package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// arena is one scenario's own cluster.
type arena struct {
	*testcluster.Cluster
	settings
	client  client.Client
	servers servers
}

func inArena(ctx context.Context, settings settings, scenario func(context.Context, arena) error) (err error) {
	a := arena{settings: settings}
	if a.Cluster, err = testcluster.Start(ctx, testcluster.Options{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Stop()) }()
	a.Config.QPS = -1
	if a.client, err = client.New(a.Config, client.Options{}); err != nil {
		return err
	}
	if a.servers, err = serversOf(a.Cluster); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return scenario(ctx, a)
}

// inParallel calls do for 0 to n-1.
func inParallel(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (a arena) namespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(a.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

func (a arena) configMaps(ctx context.Context, namespace string, n, size int, labels map[string]string) error {
	if err := a.namespace(ctx, namespace); err != nil {
		return err
	}
	payload := strings.Repeat("x", size)
	return inParallel(ctx, n, func(ctx context.Context, i int) error {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("cm-%06d", i)}, Data: map[string]string{"payload": payload}}
		for key, value := range labels {
			metav1.SetMetaDataLabel(&configMap.ObjectMeta, key, value)
		}
		return a.client.Create(ctx, configMap)
	})
}

// expect checks that a contender did the work, so that a fast failure cannot win.
func (a arena) expect(ctx context.Context, apiVersion, kind, namespace string, want int) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind+"List"))
	if err := a.client.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return err
	}
	if len(list.Items) != want {
		return fmt.Errorf("%d %ss are left, not %d", len(list.Items), kind, want)
	}
	return nil
}
