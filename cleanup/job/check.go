package job

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/apistatus"
	"github.com/kubesweep/kubesweep/registry"
)

// Prober checks a Pod's images on the nodes that can take it. A *probe.Prober is one.
type Prober interface {
	Check(ctx context.Context, pod *corev1.PodSpec, nodes []corev1.Node, keyring registry.Keyring) []registry.Finding
}

// Check looks for what would keep the Job's Pod from starting, and writes nothing. An obstacle is
// an [*Error]. What cannot be checked is only a warning.
func (l Launcher) Check(ctx context.Context, spec Spec) error {
	a, err := l.newAttempt(spec)
	if err != nil {
		return err
	}
	return a.check(ctx)
}

func (a *attempt) check(ctx context.Context) error {
	pod := &a.job.Spec.Template.Spec
	var placement Placement
	if nodes, err := a.api.core.Nodes().List(ctx, metav1.ListOptions{}); err != nil {
		a.warn("the nodes were not checked: %v", err)
	} else if placement = Place(pod, nodes.Items); placement.Impossible() {
		return a.failure(Unschedulable, placement.String())
	} else if len(nodes.Items) == 0 {
		a.warn("the cluster shows no nodes")
	}

	keyring, complete := a.keyring(ctx)
	if a.Prober == nil {
		return ctx.Err()
	}
	var obstacles, warnings []string
	for _, finding := range a.Prober.Check(ctx, pod, placement.Eligible, keyring) {
		warnings = append(warnings, finding.Warnings...)
		if finding.Answer == registry.Fails && complete {
			obstacles = append(obstacles, finding.Reason)
		} else if finding.Answer != registry.Passes {
			warnings = append(warnings, finding.Reason)
		}
	}
	slices.Sort(warnings)
	for _, warning := range slices.Compact(warnings) {
		a.warn("%s", warning)
	}
	if len(obstacles) > 0 {
		return a.failure(BadImage, strings.Join(obstacles, "; "))
	}
	return ctx.Err()
}

// keyring holds what the kubelet will pull with. It is not complete if the kubelet may have more.
func (a *attempt) keyring(ctx context.Context) (keyring registry.Keyring, complete bool) {
	pod := &a.job.Spec.Template.Spec
	own := map[string]*corev1.Secret{}
	for _, secret := range a.secrets {
		own[secret.Name] = secret
	}
	var secrets []corev1.Secret
	complete = true
	for _, reference := range pod.ImagePullSecrets {
		secret, err := own[reference.Name], error(nil)
		if secret == nil {
			secret, err = a.api.core.Secrets(a.job.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
		}
		if err != nil {
			a.warn("pull secret %s: %v", reference.Name, err)
			complete = complete && apistatus.IsAbsent(err, reference.Name)
			continue
		}
		secrets = append(secrets, *secret)
	}
	keyring, err := registry.NewKeyring(secrets...)
	if err != nil {
		a.warn("%v", err)
		return keyring, false
	}
	if offered := len(secrets) > 0 || !a.credentials.Empty(); offered && len(keyring.Secrets(images(pod)...)) == 0 {
		a.warn("none of the credentials is for %s", pod.Containers[0].Image)
	}
	return keyring, complete
}
