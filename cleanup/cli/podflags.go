package cli

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup/job"
)

// PodFlags declares the flags that shape a Job's Pod, for a [Tool] that launches one. They add to
// the spec's PodLabels, PodAnnotations, Claims and Customize. A [Program] has them already.
func PodFlags(flags *flag.FlagSet, spec *job.Spec) {
	// customizing declares a flag whose every element is a change to the Pod.
	customizing := func(name, usage string, parse func(string) (podChange, error)) {
		flags.Func(name, usage, eachOf(func(text string) error {
			change, err := parse(text)
			customize(spec, change)
			return err
		}))
	}
	flags.Func("pod-label", "labels for the Job's Pod, as `key=value`; repeats or takes commas", eachOf(func(text string) error {
		return addPair(&spec.PodLabels, text)
	}))
	flags.Func("pod-annotation", "one annotation for the Job's Pod, as `key=value`; repeats", func(text string) error {
		return addPair(&spec.PodAnnotations, text)
	})
	customizing("node-selector", "labels that the Pod's node must have, as `key=value`; repeats or takes commas", parseNodeSelector)
	customizing("toleration", "more taints for the Pod to tolerate, as `key[=value][:effect]`; repeats or takes commas", parseToleration)
	customizing("requests", "the Pod's requests, as a `list` such as cpu=100m,memory=128Mi; 0 removes one",
		parseResource(func(r *corev1.ResourceRequirements) *corev1.ResourceList { return &r.Requests }))
	customizing("limits", "the Pod's limits, as a `list` such as cpu=1,memory=1Gi; 0 removes one",
		parseResource(func(r *corev1.ResourceRequirements) *corev1.ResourceList { return &r.Limits }))
	customizing("run-as-user", "the Pod's user `ID`, for an image that has no numeric USER other than 0", parseUser)
	flags.Func("mount-claim", "a PersistentVolumeClaim to mount in the Pod, as `claim:/path`; repeats", func(text string) error {
		claim, path, found := strings.Cut(text, ":")
		if !found {
			return errors.New("use CLAIM:/PATH")
		}
		if spec.Claims == nil {
			spec.Claims = map[string]string{}
		}
		spec.Claims[path] = claim
		return nil
	})
	customizing("fs-group", "the group `ID` that owns the Pod's volumes, for a claim that only root could write to", func(text string) (podChange, error) {
		id, err := parseID(text)
		return func(pod *corev1.PodSpec) { pod.SecurityContext.FSGroup = &id }, err
	})
}

type podChange func(*corev1.PodSpec)

func customize(spec *job.Spec, change podChange) {
	earlier := spec.Customize
	spec.Customize = func(pod *corev1.PodSpec) {
		if earlier != nil {
			earlier(pod)
		}
		change(pod)
	}
}

// eachOf applies a flag's function to each element of a list with commas.
func eachOf(set func(string) error) func(string) error {
	return func(text string) error {
		var elements []string
		if err := List(&elements).Set(text); err != nil {
			return err
		}
		for _, element := range elements {
			if err := set(element); err != nil {
				return err
			}
		}
		return nil
	}
}

func addPair(into *map[string]string, text string) error {
	key, value, found := strings.Cut(text, "=")
	if !found {
		return errors.New("use key=value")
	}
	if *into == nil {
		*into = map[string]string{}
	}
	(*into)[key] = value
	return nil
}

// validateLabel also serves for taints, which follow the same rules.
func validateLabel(key, value string) error {
	if problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}

func parseNodeSelector(text string) (podChange, error) {
	key, value, found := strings.Cut(text, "=")
	if !found {
		return nil, errors.New("use key=value")
	}
	return func(pod *corev1.PodSpec) {
		selector := map[string]string{}
		maps.Copy(selector, pod.NodeSelector)
		selector[key], pod.NodeSelector = value, selector
	}, validateLabel(key, value)
}

func parseToleration(text string) (podChange, error) {
	taint, effect, hasEffect := strings.Cut(text, ":")
	key, value, hasValue := strings.Cut(taint, "=")
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Value: value, Effect: corev1.TaintEffect(effect)}
	if hasValue {
		toleration.Operator = corev1.TolerationOpEqual
	}
	if hasEffect && !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
		return nil, errors.New("the effect is NoSchedule, PreferNoSchedule or NoExecute")
	}
	return func(pod *corev1.PodSpec) { pod.Tolerations = append(pod.Tolerations, toleration) }, validateLabel(key, value)
}

func parseResource(listIn func(*corev1.ResourceRequirements) *corev1.ResourceList) func(string) (podChange, error) {
	return func(text string) (podChange, error) {
		name, amount, _ := strings.Cut(text, "=")
		if !slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) {
			return nil, errors.New("use cpu=AMOUNT, memory=AMOUNT or ephemeral-storage=AMOUNT")
		}
		quantity, err := resource.ParseQuantity(amount)
		if err != nil || quantity.Sign() < 0 {
			return nil, fmt.Errorf("%q is not an amount such as 500m or 1Gi", amount)
		}
		return func(pod *corev1.PodSpec) {
			list, changed := listIn(&pod.Containers[0].Resources), corev1.ResourceList{}
			maps.Copy(changed, *list)
			if changed[corev1.ResourceName(name)], *list = quantity, changed; quantity.IsZero() {
				delete(changed, corev1.ResourceName(name))
			}
		}, nil
	}
}

func parseUser(text string) (podChange, error) {
	id, err := parseID(text)
	return func(pod *corev1.PodSpec) { pod.SecurityContext.RunAsUser = &id }, err
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 32)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("use a number from 1 to %d: the Pod does not run as root", math.MaxInt32)
	}
	return id, nil
}
