package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// KeepMark protects the object that has it, as a label or an annotation, with any value but
// "false". The keep marks of Helm, Argo CD, Flux, cli-utils, kapp and kor protect too.
const KeepMark = "kubesweep.io/keep"

const (
	fluxPrefix  = "kustomize.toolkit.fluxcd.io/"
	argoOptions = "argocd.argoproj.io/sync-options"
)

// keepMark is another tool's way to say "do not delete".
type keepMark struct {
	key, value            string
	asLabel, asAnnotation bool
}

var otherKeepMarks = []keepMark{
	{"helm.sh/resource-policy", "keep", false, true},
	{fluxPrefix + "prune", "disabled", true, true},
	{fluxPrefix + "reconcile", "disabled", true, true},
	{fluxPrefix + "ssa", "Ignore", true, true},
	{"cli-utils.sigs.k8s.io/on-remove", "keep", false, true},
	{"client.lifecycle.config.k8s.io/deletion", "detach", false, true},
	{"kapp.k14s.io/delete-strategy", "orphan", false, true},
	{"kor/used", "true", true, false},
}

// keepMarkOn names the first keep mark on an object whose key is not ignored, or returns "".
func keepMarkOn(object Object, ignored []string) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	for _, metadata := range [...]map[string]string{labels, annotations} {
		if value, present := metadata[KeepMark]; present && value != "false" {
			return KeepMark
		}
	}
	for _, mark := range otherKeepMarks {
		in := func(metadata map[string]string) bool {
			return strings.EqualFold(strings.TrimSpace(metadata[mark.key]), mark.value)
		}
		if ((mark.asLabel && in(labels)) || (mark.asAnnotation && in(annotations))) && !slices.Contains(ignored, mark.key) {
			return mark.key + "=" + mark.value
		}
	}
	for option := range strings.SplitSeq(annotations[argoOptions], ",") {
		option = strings.TrimSpace(option)
		if slices.Contains([]string{"prune=false", "prune=confirm", "delete=false", "delete=confirm"}, strings.ToLower(option)) && !slices.Contains(ignored, argoOptions) {
			return argoOptions + ": " + option
		}
	}
	return ""
}

func validateIgnoredKeepMark(key string) error {
	if key != argoOptions && !slices.ContainsFunc(otherKeepMarks, func(mark keepMark) bool { return mark.key == key }) {
		return fmt.Errorf("cannot ignore %q: name the key of another tool's keep mark, such as helm.sh/resource-policy", key)
	}
	return nil
}

func isVitalNamespace(item Item) bool {
	return item.resource.IsNamespace() && kubeapi.IsVitalNamespace(item.ref.Name)
}
