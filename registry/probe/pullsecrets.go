package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubesweep/kubesweep/internal/apistatus"
)

// PullSecrets returns the Secrets that a workload's Pods will pull with: those that they list, or
// else their ServiceAccount's. Each comes from the manifest, or else from the cluster, which may
// be nil. The error names those that could not be had; the rest come with it.
func (m *Manifest) PullSecrets(ctx context.Context, w Workload, cluster corev1client.CoreV1Interface) ([]corev1.Secret, error) {
	names := w.Pod.ImagePullSecrets
	if len(names) == 0 {
		name := cmp.Or(w.Pod.ServiceAccountName, w.Pod.DeprecatedServiceAccount, "default")
		account, found := m.accounts[path.Join(w.Namespace, name)]
		if !found && cluster != nil {
			live, err := cluster.ServiceAccounts(w.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				account = *live
			} else if !apistatus.IsAbsent(err, name) {
				return nil, fmt.Errorf("read ServiceAccount %q: %w", name, err)
			}
		}
		names = account.ImagePullSecrets
	}

	var secrets []corev1.Secret
	var missing []error
	for _, reference := range names {
		if secret, found := m.secrets[path.Join(w.Namespace, reference.Name)]; found {
			secrets = append(secrets, secret())
		} else if cluster == nil {
			missing = append(missing, fmt.Errorf("pull secret %q is not in the manifest", reference.Name))
		} else if live, err := cluster.Secrets(w.Namespace).Get(ctx, reference.Name, metav1.GetOptions{}); err != nil {
			missing = append(missing, fmt.Errorf("read pull secret %q: %w", reference.Name, err))
		} else {
			secrets = append(secrets, *live)
		}
	}
	return secrets, errors.Join(missing...)
}
