package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/internal/testing/registrytest"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/registry/probe"
)

func TestImagesAreStaticNonRootAndShellLessOnBothArchitectures(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := registrytest.Start(t, registrytest.Options{})
	var out strings.Builder
	require.NoError(t, release{server.Host + "/team/", "v1", []string{"amd64", "arm64"}, []string{"./testdata/hello"}}.push(t.Context(), &out))
	image := server.Host + "/team/kubesweep/hello:v1"
	assert.Equal(t, image+"\n", out.String())

	pod := &corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)}, Containers: []corev1.Container{
		{Image: image}, {Image: image, Command: []string{"/bin/sh"}}, {Image: image, Command: []string{"/etc/ssl/certs/ca-certificates.crt"}},
	}}
	var reasons []string
	for _, finding := range new(probe.Prober).Check(t.Context(), pod, nil, registry.Keyring{}) {
		reason, _, _ := strings.Cut(finding.Reason, " in "+image)
		reasons = append(reasons, finding.Platform+" "+reason)
	}
	assert.Equal(t, []string{
		"linux/amd64 /hello is", "linux/arm64 /hello is", "linux/amd64 /bin/sh is not", "linux/arm64 /bin/sh is not",
		"linux/amd64 /etc/ssl/certs/ca-certificates.crt is not executable", "linux/arm64 /etc/ssl/certs/ca-certificates.crt is not executable",
	}, reasons)
}

func TestWithoutARegistryNothingIsPushed(t *testing.T) {
	assert.ErrorContains(t, release{"", "v1", []string{"amd64"}, []string{"./testdata/hello"}}.push(t.Context(), io.Discard), "REGISTRY=")
}
