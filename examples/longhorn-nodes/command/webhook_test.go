package command

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

// longhornNode is what Longhorn's webhook looks at.
type longhornNode struct {
	Spec struct {
		AllowScheduling bool                `json:"allowScheduling"`
		Disks           map[string]struct{} `json:"disks"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition  `json:"conditions"`
		DiskStatus map[string]struct{} `json:"diskStatus"`
	} `json:"status"`
}

// admit has the rules of Longhorn's webhook for its Node objects.
func admit(ctx context.Context, reader client.Reader, request admission.Request) error {
	var node longhornNode
	if err := json.Unmarshal(request.OldObject.Raw, &node); err != nil {
		return err
	}
	if request.Operation == admissionv1.Update {
		if !slices.Equal(slices.Sorted(maps.Keys(node.Spec.Disks)), slices.Sorted(maps.Keys(node.Status.DiskStatus))) {
			return errors.New("the disks are still syncing")
		}
		return nil
	}
	if ready := node.Status.Conditions[0]; ready.Status == metav1.ConditionTrue || (ready.Reason != "KubernetesNodeGone" && ready.Reason != "ManagerPodMissing") {
		return fmt.Errorf("the node's Ready condition has reason %s", ready.Reason)
	}
	if node.Spec.AllowScheduling {
		return errors.New("the node is schedulable")
	}
	if request.Name == "pinned" { // stands for a rule that a later Longhorn may add
		return errors.New("the node is pinned")
	}
	for _, kind := range []string{"ReplicaList", "EngineList"} {
		instances := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": longhorn, "kind": kind}}
		if err := reader.List(ctx, instances, client.InNamespace(request.Namespace), client.MatchingLabels{"longhornnode": request.Name}); err != nil {
			return err
		}
		if len(instances.Items) > 0 {
			return errors.New("the node has instances")
		}
	}
	return nil
}

// serveWebhook puts the webhook in front of one namespace, and waits until the server calls it.
func serveWebhook(t *testing.T, env *kubetest.Env, namespace string) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		if err := admit(ctx, env.Client, request); err != nil {
			return admission.Errored(map[admissionv1.Operation]int32{admissionv1.Update: 403, admissionv1.Delete: 422}[request.Operation], err)
		}
		return admission.Allowed("")
	})})
	t.Cleanup(server.Close)
	probe := node(namespace, "probe", "KubernetesNodeGone", 0)
	env.Create(t, probe, &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: kubetest.Meta("", namespace), Webhooks: []registrationv1.ValidatingWebhook{{
		Name: "validator.longhorn.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
		ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": namespace}},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Update, registrationv1.Delete},
			Rule:       registrationv1.Rule{APIGroups: []string{"longhorn.io"}, APIVersions: []string{"*"}, Resources: []string{"nodes"}},
		}},
	}}})
	kubetest.Eventually(t, "the webhook is called", func() bool {
		err := env.Client.Delete(t.Context(), probe, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "the node is schedulable")
	})
	env.Patch(t, probe, `{"spec":{"allowScheduling":false}}`)
	require.NoError(t, env.Client.Delete(t.Context(), probe))
}
