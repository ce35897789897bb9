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

// keepMarkKeys are those that an Override can name. Of several marks on one object, the first is reported.
var keepMarkKeys = func() []string {
	keys := []string{KeepMark}
	for _, mark := range otherKeepMarks {
		keys = append(keys, mark.key)
	}
	return append(keys, argoOptions)
}()

// keeping is why an object's own metadata protects it. The zero keeping does not.
type keeping struct {
	// key is the one by which an Override names the mark.
	key, mark string
	// until is when a [KeepUntilMark] ends, and unreadable is true if that is not known.
	until      time.Time
	unreadable bool
}

func (k keeping) outlasts(other keeping) bool {
	switch {
	case other.mark == "":
		return true
	case k.until.IsZero() != other.until.IsZero():
		return k.until.IsZero()
	case k.unreadable != other.unreadable:
		return other.unreadable
	}
	return k.until.After(other.until) || slices.Index(keepMarkKeys, k.key) < slices.Index(keepMarkKeys, other.key)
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
	for i, metadata := range [...]map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key, value := range metadata {
			k := readKeepMark(key, value, i == 0)
			if k.mark != "" && !override.ignores(k.key) && (k.until.IsZero() || now().Before(k.until)) && k.outlasts(found) {
				found = k
			}
		}
	}
	return found
}

func readKeepMark(key, value string, isLabel bool) keeping {
	switch {
	case key == KeepMark && value != "false":
		return keeping{key: key, mark: key}
	case key == KeepUntilMark:
		until, err := kubeapi.ParseEnd(value)
		if err != nil {
			return keeping{key: KeepMark, mark: key + ", whose value is " + err.Error(), unreadable: true}
		}
		return keeping{key: KeepMark, mark: key + ", which ends at " + until.UTC().Format(time.RFC3339), until: until}
	case key == argoOptions && !isLabel:
		for option := range strings.SplitSeq(value, ",") {
			option = strings.TrimSpace(option)
			if slices.Contains([]string{"prune=false", "prune=confirm", "delete=false", "delete=confirm"}, strings.ToLower(option)) {
				return keeping{key: key, mark: key + ": " + option}
			}
		}
	}
	for _, mark := range otherKeepMarks {
		if mark.key == key && ((isLabel && mark.asLabel) || (!isLabel && mark.asAnnotation)) && strings.EqualFold(strings.TrimSpace(value), mark.value) {
			return keeping{key: key, mark: key + "=" + mark.value}
		}
	}
	return keeping{}
}

func isVitalNamespace(item Item) bool {
	return item.resource.IsNamespace() && kubeapi.IsVitalNamespace(item.ref.Name)
}
