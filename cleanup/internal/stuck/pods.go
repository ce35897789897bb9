package stuck

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// pod finds out why no kubelet has confirmed that a Pod stopped.
func (q *Inquiry) pod(ctx context.Context, n *owners.Node) []Hold {
	pod, found := q.all(ctx, "pods", n.Namespace).byName[n.Name].(*corev1.Pod)
	if !found || pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0 {
		return nil
	}
	name := pod.Spec.NodeName
	cause := Cause{Kind: Node, Name: name, Leak: "only the Pod's record would go: its containers may run on, beside their replacement and on the same volumes"}
	nodes := q.one(ctx, "nodes", "", name)
	switch node, _ := nodes.byName[name].(*corev1.Node); {
	case nodes.isAbsent():
		cause.Problem = "Node " + name + " is gone, so no kubelet confirms that its Pods have stopped"
		cause.Remedy = "make sure that the machine is off; kube-controller-manager removes such Pods within minutes, or else force them"
		cause.Command = phrase.Shell("kubectl", "delete", "pods", "-A", "--field-selector=spec.nodeName="+name, "--force")
	case node != nil && !kubeapi.IsReady(node):
		cause.Problem = "Node " + name + " is not ready, so no kubelet confirms that its Pods have stopped"
		cause.Remedy = "bring the Node back, or make sure that the machine is off and then mark it out of service"
		cause.Command = phrase.Shell("kubectl", "taint", "node", name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
	case pod.DeletionTimestamp.After(q.Now):
		cause = Cause{Kind: stopping}
	default:
		if holds := q.refusals(ctx, update(n, "status"), deletion(n)); len(holds) > 0 { // how the kubelet confirms
			return holds
		}
		cause.Problem = "the kubelet of Node " + name + " has not stopped its Pods in their grace period"
		cause.Remedy, cause.Command = "read that kubelet's log for a container or a volume that hangs", phrase.Shell("kubectl", "describe", "node", name)
	}
	return []Hold{{cause, n}}
}

// usersOf finds the Pods of a claim, or the claim of a volume.
func (q *Inquiry) usersOf(ctx context.Context, n *owners.Node) (users []*owners.Node, known bool) {
	if n.Kind == "PersistentVolume" {
		volume, found := get[*corev1.PersistentVolume](ctx, q, "persistentvolumes", "", n.Name)
		if !found || volume.Spec.ClaimRef == nil {
			return nil, found
		}
		wanted := volume.Spec.ClaimRef
		claims := q.one(ctx, "persistentvolumeclaims", wanted.Namespace, wanted.Name)
		if claim := claims.byName[wanted.Name]; claim != nil && (wanted.UID == "" || wanted.UID == claim.GetUID()) {
			users = append(users, q.node("persistentvolumeclaims", claim))
		}
		return users, claims.complete
	}
	pods := q.all(ctx, "pods", n.Namespace)
	for _, object := range pods.all {
		if pod, _ := object.(*corev1.Pod); pod != nil && pod.Spec.NodeName != "" && mounts(pod, n.Name) {
			users = append(users, q.node("pods", pod))
		}
	}
	return users, pods.complete
}

func mounts(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return (volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim) || (volume.Ephemeral != nil && pod.Name+"-"+volume.Name == claim)
	})
}

func inUse(n, user *owners.Node) Cause {
	return Cause{
		Kind: InUse, Name: user.String(), Problem: user.String() + " still uses " + n.String(),
		Remedy: "delete the " + user.Kind + " once it can be spared, or what keeps creating it", Command: kubectl("delete", user),
		Leak: "the volume could be lost while it is in use",
	}
}
