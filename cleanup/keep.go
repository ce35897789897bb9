package cleanup

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// KeepMark protects the object that has it, as a label or an annotation, with any value but
// "false". The keep marks of Helm, Argo CD, Flux, cli-utils, kapp and kor protect too.
const KeepMark = "kubesweep.io/keep"

// KeepUntilMark is a [KeepMark] that ends. Its value is a time, or a date, whose whole day in UTC is
// included. With any other value it does not end.
const KeepUntilMark = "kubesweep.io/keep-until"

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

// keepMarkKeys are those that an Override can name.
var keepMarkKeys = func() []string {
	keys := []string{KeepMark, argoOptions}
	for _, mark := range otherKeepMarks {
		keys = append(keys, mark.key)
	}
	return keys
}()

// keeping is why an object's own metadata protects it. The zero keeping does not.
type keeping struct {
	mark string
	// until is when a [KeepUntilMark] ends, and unreadable is true if that is not known.
	until      time.Time
	unreadable bool
}

// IsKeepMark reports whether a label or an annotation may protect its object. It is for metadata
// that is not in a cluster, such as a manifest's; [HasKeepMark] has the last word.
func IsKeepMark(key, value string) bool {
	metadata := map[string]string{key: value}
	return mayBeKept(&metav1.ObjectMeta{Labels: metadata, Annotations: metadata})
}

// mayBeKept is true of any keep mark, also of one that has ended or is overridden.
func mayBeKept(object metav1.Object) bool {
	return keepingOf(object, Override{}, func() time.Time { return time.Time{} }).mark != ""
}

// keepingOf finds the keep mark that lasts longest.
func keepingOf(object metav1.Object, override Override, now func() time.Time) (found keeping) {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	if !hasMarkKey(labels) && !hasMarkKey(annotations) {
		return keeping{}
	}
	if mark := lastingMark(labels, annotations, override); mark != "" {
		return keeping{mark: mark}
	}
	for _, metadata := range [...]map[string]string{labels, annotations} {
		text, present := metadata[KeepUntilMark]
		if !present || override.ignores(KeepMark) {
			continue
		}
		switch until, err := kubeapi.ParseEnd(text); {
		case err != nil:
			return keeping{mark: KeepUntilMark + ", whose value is " + err.Error(), unreadable: true}
		case now().Before(until) && until.After(found.until):
			found = keeping{mark: KeepUntilMark + ", which ends at " + until.UTC().Format(time.RFC3339), until: until}
		}
	}
	return found
}

// hasMarkKey is far quicker than looking each mark up, and false of nearly all objects.
func hasMarkKey(metadata map[string]string) bool {
	for key := range metadata {
		if key == KeepUntilMark || slices.Contains(keepMarkKeys, key) {
			return true
		}
	}
	return false
}

func lastingMark(labels, annotations map[string]string, override Override) string {
	for _, metadata := range [...]map[string]string{labels, annotations} {
		if value, present := metadata[KeepMark]; present && value != "false" && !override.ignores(KeepMark) {
			return KeepMark
		}
	}
	for _, mark := range otherKeepMarks {
		in := func(metadata map[string]string) bool {
			return strings.EqualFold(strings.TrimSpace(metadata[mark.key]), mark.value)
		}
		if ((mark.asLabel && in(labels)) || (mark.asAnnotation && in(annotations))) && !override.ignores(mark.key) {
			return mark.key + "=" + mark.value
		}
	}
	for option := range strings.SplitSeq(annotations[argoOptions], ",") {
		option = strings.TrimSpace(option)
		if slices.Contains([]string{"prune=false", "prune=confirm", "delete=false", "delete=confirm"}, strings.ToLower(option)) && !override.ignores(argoOptions) {
			return argoOptions + ": " + option
		}
	}
	return ""
}

func isVitalNamespace(item Item) bool {
	return item.resource.IsNamespace() && kubeapi.IsVitalNamespace(item.ref.Name)
}
