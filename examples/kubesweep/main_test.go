package main

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

var shared = kubetest.Shared{Options: testcluster.Options{
	Controllers: []string{"garbagecollector", "namespace", "pvc-protection", "clusterrole-aggregation"},
	CRDs:        []*apiextensionsv1.CustomResourceDefinition{testcluster.CRD("example.com/v1", "Widget")},
}}

func TestMain(m *testing.M) { shared.Main(m) }

type outcomes = map[string]cleanup.Outcome

// kubesweep runs a command line whose words have no spaces.
func kubesweep(t *testing.T, config *rest.Config, line ...string) kubetest.Result {
	return kubetest.Run(t, program(), config, strings.Fields(strings.Join(line, " "))...)
}
