package job

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// defaultResources has limits because a ResourceQuota on limits refuses a Pod without them.
func defaultResources() corev1.ResourceRequirements {
	list := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	return corev1.ResourceRequirements{Requests: list("50m", "64Mi"), Limits: list("500m", "256Mi")}
}

// settleResources lets a default give way to a customized request or limit that contradicts it,
// and tells the Go runtime of the limits.
func settleResources(program *corev1.Container) error {
	defaults, requests, limits := defaultResources(), program.Resources.Requests, program.Resources.Limits
	for name, limit := range limits {
		switch request := requests[name]; {
		case request.Cmp(limit) <= 0:
		case limit.Equal(defaults.Limits[name]):
			limits[name] = request
		case request.Equal(defaults.Requests[name]):
			requests[name] = limit
		default:
			return fmt.Errorf("the Pod's request of %s %s is above its limit of %s", &request, name, &limit)
		}
	}
	setUnlessGiven := func(name string, value int64) {
		if value > 0 && !slices.ContainsFunc(program.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
			program.Env = append(program.Env, corev1.EnvVar{Name: name, Value: strconv.FormatInt(value, 10)})
		}
	}
	setUnlessGiven("GOMAXPROCS", limits.Cpu().Value())
	setUnlessGiven("GOMEMLIMIT", limits.Memory().Value()/10*9) // the runtime does not count the program's own code
	return nil
}
