package kubeapi

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Condition is an entry of status.conditions, whatever the object's type.
type Condition struct {
	Status, Reason string
	// Since is zero if the condition has no readable transition time.
	Since time.Time
	// Stale is true if the condition describes an older generation.
	Stale bool
}

// ConditionOf finds a condition by its type.
func ConditionOf(object *unstructured.Unstructured, conditionType string) (Condition, bool) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, entry := range conditions {
		if condition, _ := entry.(map[string]any); condition["type"] == conditionType {
			status, _ := condition["status"].(string)
			reason, _ := condition["reason"].(string)
			transition, _ := condition["lastTransitionTime"].(string)
			since, _ := time.Parse(time.RFC3339, transition)
			observed, _ := condition["observedGeneration"].(int64)
			return Condition{Status: status, Reason: reason, Since: since, Stale: observed > 0 && observed < object.GetGeneration()}, true
		}
	}
	return Condition{}, false
}

// IsReady reports whether a Node's Ready condition is true.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
