package references

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	helmRelease   = "meta.helm.sh/release-name"
	instanceLabel = "app.kubernetes.io/instance"
)

var argoApplication = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}

// tracker is the label or annotation by which a deployment tool knows its objects. The kind is
// that of the object that its value names, if there is one to look for.
type tracker struct {
	tool, key string
	kind      schema.GroupKind
}

var trackers = []tracker{
	{"Argo CD", "argocd.argoproj.io/tracking-id", argoApplication},
	{"Argo CD", "argocd.argoproj.io/instance", argoApplication},
	{"Flux", "kustomize.toolkit.fluxcd.io/name", schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}},
	{"Flux", "helm.toolkit.fluxcd.io/name", schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}},
	{tool: "Fleet or Rancher", key: "objectset.rio.cattle.io/hash"},
	{tool: "kapp", key: "kapp.k14s.io/app"},
	{tool: "an ApplySet", key: "applyset.kubernetes.io/part-of"},
	{tool: "an inventory", key: "config.k8s.io/owning-inventory"},
}

// valueOn cuts Argo CD's NAMESPACE_APPLICATION:GROUP/KIND:NAMESPACE/NAME down to the application.
func (t tracker) valueOn(object cleanup.Object) string {
	value, _, _ := strings.Cut(cmp.Or(object.GetLabels()[t.key], object.GetAnnotations()[t.key]), ":")
	return value[strings.LastIndexByte(value, '_')+1:]
}

// releases knows which Helm releases and GitOps applications exist.
type releases struct {
	served map[schema.GroupKind]bool
	helm   map[place]bool
	owners map[releaseKey]*string
	// deployed has the releases that a workload belongs to. Their own record may be in another
	// cluster or a database.
	deployed map[deployedKey]bool
}

type (
	releaseKey struct {
		kind schema.GroupKind
		name string
	}
	deployedKey struct {
		tracker string
		place
	}
)

func newReleases() releases {
	return releases{map[schema.GroupKind]bool{}, map[place]bool{}, map[releaseKey]*string{}, map[deployedKey]bool{}}
}

func helmReleaseOf(object cleanup.Object) place {
	annotations, labels := object.GetAnnotations(), object.GetLabels()
	return place{
		cmp.Or(annotations["meta.helm.sh/release-namespace"], object.GetNamespace()),
		cmp.Or(annotations[helmRelease], labels[instanceLabel], labels["release"]),
	}
}

func (r *releases) add(u User, item cleanup.Item) {
	if u.labels["owner"] == "helm" && u.labels["status"] != "uninstalled" && u.labels["status"] != "superseded" && u.labels["name"] != "" {
		r.helm[place{u.namespace, u.labels["name"]}] = true
	}
	if !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, u.ref.Kind) {
		return
	}
	if item.Object().GetAnnotations()[helmRelease] != "" {
		r.deployed[deployedKey{helmRelease, helmReleaseOf(item.Object())}] = true
	}
	for _, t := range trackers {
		if value := t.valueOn(item.Object()); value != "" {
			r.deployed[deployedKey{t.key, place{"", value}}] = true
		}
	}
}

func (r *releases) addCustom(u User, object *unstructured.Unstructured) {
	kind := object.GroupVersionKind().GroupKind()
	if slices.ContainsFunc(trackers, func(t tracker) bool { return t.kind == kind }) {
		r.owners[releaseKey{kind, object.GetName()}] = u.name
	}
}

// doubtByRelease finds the tool that still wants an object. A release that is gone wants nothing.
func (x *Index) doubtByRelease(item cleanup.Item) Doubt {
	r, object := &x.releases, item.Object()
	belongsTo := func(owner string) Doubt { return Doubt{owner, "it was deployed by " + owner} }
	if at := helmReleaseOf(object); r.helm[at] || (r.deployed[deployedKey{helmRelease, at}] && object.GetAnnotations()[helmRelease] != "") {
		return belongsTo("Helm release " + at.namespace + "/" + at.name)
	}
	if owner := r.owners[releaseKey{argoApplication, tracker{key: instanceLabel}.valueOn(object)}]; owner != nil {
		return belongsTo(*owner)
	}
	for _, t := range trackers {
		switch value := t.valueOn(object); {
		case value == "":
		case r.owners[releaseKey{t.kind, value}] != nil:
			return belongsTo(*r.owners[releaseKey{t.kind, value}])
		case !r.served[t.kind] || r.deployed[deployedKey{t.key, place{"", value}}]: // it may deploy from another cluster
			return belongsTo(t.tool)
		}
	}
	return Doubt{}
}
