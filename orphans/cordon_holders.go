package orphans

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// cordonHolder names another program that wants the Node unschedulable, with the annotation or
// taint that shows it, or returns "". Cordoning a cordoned Node leaves no other trace.
func cordonHolder(node *corev1.Node) (program, sign string) {
	for _, known := range []struct{ program, annotation string }{
		{"kured", "weave.works/kured-reboot-in-progress"},
		{"Harvester's maintenance mode", "harvesterhci.io/maintain-status"},
		{"Harvester's maintenance mode", "harvesterhci.io/drain-requested"},
	} {
		if _, found := node.Annotations[known.annotation]; found {
			return known.program, "annotation " + known.annotation
		}
	}
	if key := machineConfigUpdate(node); key != "" {
		return "OpenShift's Machine Config Operator", "annotation " + key
	}
	for _, taint := range node.Spec.Taints {
		if program := drainerOf(taint.Key); program != "" {
			return program, "taint " + taint.Key
		}
	}
	return "", ""
}

// drainerOf names the program that sets a taint when it takes a Node out of service, or returns "".
func drainerOf(taint string) string {
	switch {
	case taint == "ToBeDeletedByClusterAutoscaler":
		return "cluster-autoscaler"
	case taint == "karpenter.sh/disrupted", taint == "karpenter.sh/disruption":
		return "Karpenter"
	case taint == corev1.TaintNodeOutOfService, strings.HasSuffix(taint, "/drain"):
		return "a maintenance tool"
	}
	return ""
}

// machineConfigUpdate returns the annotation that shows an unfinished update, or "".
func machineConfigUpdate(node *corev1.Node) string {
	const prefix = "machineconfiguration.openshift.io/"
	switch annotations := node.Annotations; {
	case annotations[prefix+"state"] != "" && annotations[prefix+"state"] != "Done":
		return prefix + "state"
	case annotations[prefix+"currentConfig"] != annotations[prefix+"desiredConfig"]:
		return prefix + "desiredConfig"
	case strings.HasPrefix(annotations[prefix+"desiredDrain"], "drain"):
		return prefix + "desiredDrain"
	}
	return ""
}
