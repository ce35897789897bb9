package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Placement sorts nodes by whether they can take a Pod.
type Placement struct {
	Eligible []corev1.Node
	// Refusals has the reason for each other node, by name.
	Refusals map[string]string
}

// Place judges nodes by their cordon, taints, labels and size. It does not see other Pods, so the
// scheduler may still refuse an eligible node.
func Place(pod *corev1.PodSpec, nodes []corev1.Node) Placement {
	placement := Placement{Refusals: map[string]string{}}
	for _, node := range nodes {
		if reason := refusal(&corev1.Pod{Spec: *pod}, &node); reason != "" {
			placement.Refusals[node.Name] = reason
		} else {
			placement.Eligible = append(placement.Eligible, node)
		}
	}
	return placement
}

// Impossible reports whether every node refuses the Pod. Seeing no node at all proves nothing:
// a cluster may scale from zero, or hide its nodes.
func (p Placement) Impossible() bool { return len(p.Eligible) == 0 && len(p.Refusals) > 0 }

// String gives the refusals, as in "a, b: cordoned; c: has the taint gpu:NoSchedule".
func (p Placement) String() string {
	byReason := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Refusals)) {
		byReason[p.Refusals[name]] = append(byReason[p.Refusals[name]], name)
	}
	var groups []string
	for reason, names := range byReason {
		groups = append(groups, phrase.Some(names)+": "+reason)
	}
	slices.Sort(groups)
	return strings.Join(groups, "; ")
}

func refusal(pod *corev1.Pod, node *corev1.Node) string {
	bound := pod.Spec.NodeName != "" // the scheduler has no say, but the kubelet does
	if bound && pod.Spec.NodeName != node.Name {
		return "is not the Pod's nodeName"
	}
	// An affinity that cannot be parsed proves nothing.
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches && err == nil {
		return "does not match the Pod's node selector or affinity"
	}
	repels := func(taint corev1.Taint) bool {
		applies := taint.Effect == corev1.TaintEffectNoExecute || (taint.Effect == corev1.TaintEffectNoSchedule && !bound)
		return applies && !scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
	}
	if node.Spec.Unschedulable && repels(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return "is cordoned"
	}
	if i := slices.IndexFunc(node.Spec.Taints, repels); i >= 0 {
		return "has the taint " + node.Spec.Taints[i].ToString()
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if allocatable, known := node.Status.Allocatable[name]; known && allocatable.Cmp(requests[name]) < 0 {
			return fmt.Sprintf("has less %s than the Pod requests", name)
		}
	}
	return ""
}
