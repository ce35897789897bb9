package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

func (a arena) installHundredCRDs() error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for i := range 100 {
		crds = append(crds, testcluster.CRD(fmt.Sprintf("g%d.example.com/v1", i/10), fmt.Sprint("Kind", i, "x")))
	}
	return a.install(crds...)
}

// deletingPreviews has no namespace controller, whose work would be the same for both. So each contender gets Namespaces of its own.
func deletingPreviews(ctx context.Context, a arena) error {
	const namespaces, objects = 200, 30
	kinds := [][2]string{{"v1", "ConfigMap"}, {"v1", "Secret"}, {"v1", "ServiceAccount"}, {"rbac.authorization.k8s.io/v1", "Role"}, {"g0.example.com/v1", "Kind0x"}}
	var requests atomic.Int64
	through, err := a.proxy(ctx, "counted", func(http.ResponseWriter) bool { requests.Add(1); return true })
	if err = errors.Join(err, a.installHundredCRDs()); err != nil {
		return err
	}
	for _, c := range []contender{
		{"janitor", "-A", "--resources=namespaces", "--backup-plain-secrets", "--backup", filepath.Join(a.programs, "previews")},
		{"kubectl", "delete", "namespaces", "--wait=false"},
	} {
		labels := map[string]string{"kubesweep.io/expires": "2020-01-01", "for": c[0]}
		err := inParallel(ctx, namespaces, func(ctx context.Context, i int) error {
			name := fmt.Sprint(c[0], "-", i)
			err := a.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
			for j := 0; j < objects && err == nil; j++ {
				kind := kinds[j%len(kinds)]
				object := &unstructured.Unstructured{}
				object.SetAPIVersion(kind[0])
				object.SetKind(kind[1])
				object.SetNamespace(name)
				object.SetName(fmt.Sprint("object-", j))
				err = a.client.Create(ctx, object)
			}
			return err
		})
		if err != nil {
			return err
		}
		requests.Store(0)
		run, err := a.measure(ctx, slices.Concat(c, contender{through, "-l", "for=" + c[0]}))
		var left corev1.NamespaceList
		if err = errors.Join(err, a.client.List(ctx, &left, client.MatchingLabels(labels))); err != nil {
			return err
		}
		if slices.ContainsFunc(left.Items, func(namespace corev1.Namespace) bool { return namespace.DeletionTimestamp == nil }) {
			return fmt.Errorf("%s has left Namespaces", c[0])
		}
		fmt.Printf("  %s: %.1f s, %d requests, %.0f MB\n", c[0], run.wall, requests.Load(), run.megabytes)
	}
	return nil
}
