package controller_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/controller"
)

func TestAnInterceptorSeesThePropagationPolicy(t *testing.T) {
	var sent client.DeleteOptions
	cluster, err := controller.ConnectFake(fake.NewClientBuilder().WithObjects(secret()).WithInterceptorFuncs(interceptor.Funcs{
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			sent.ApplyOptions(options)
			return c.Delete(ctx, object, options...)
		},
	}).Build())
	require.NoError(t, err)
	pipeline := webSecrets()
	pipeline.Deleter = cleanup.Delete{Cascade: cleanup.Orphan}

	_, err = pipeline.Run(t.Context(), cluster)

	require.NoError(t, err)
	assert.Equal(t, new(metav1.DeletePropagationOrphan), sent.PropagationPolicy)
}
