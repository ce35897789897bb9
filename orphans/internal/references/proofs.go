package references

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
)

// proofs holds the positive evidence that an object was left behind.
type proofs struct {
	// generations gives, for a name without its hash, one that is in use.
	generations map[generationKey]string
	// certificates and issued have the names of all Certificates and of their Secrets, in any namespace.
	certificates, issued map[string]bool
	// mentioned gives a user for each name that is in some text, in any namespace.
	mentioned map[place]*string
}

type generationKey struct {
	resource cleanup.Resource
	stem     place
}

func newProofs() proofs {
	return proofs{map[generationKey]string{}, map[string]bool{}, map[string]bool{}, map[place]*string{}}
}

func (x *Index) doubtByAnyMention(item cleanup.Item) Doubt {
	if user := x.proofs.mentioned[place{name: item.Ref().Name}]; user != nil {
		return Doubt{*user, "is mentioned by " + *user + ", " + inOtherNamespaces}
	}
	return Doubt{}
}

var kustomizeHash = regexp.MustCompile(`-[24-9bcdfghkmt]{10}$`)

func generationOf(resource cleanup.Resource, at place) (generationKey, bool) {
	hash := kustomizeHash.FindString(at.name)
	generated := (resource == cleanup.ConfigMaps || resource == cleanup.Secrets) && strings.ContainsAny(hash, "bcdfghkmt") // digits alone are a number
	return generationKey{resource, place{at.namespace, strings.TrimSuffix(at.name, hash)}}, generated
}

func (x *Index) findCurrentGenerations() {
	for _, o := range x.inventory.objects {
		if k, generated := generationOf(o.resource, o.place); generated && x.firmly(keysOf(o.resource, o.place)) != "" {
			x.proofs.generations[k] = o.name
		}
	}
}

func (x *Index) oldGeneration(item cleanup.Item) string {
	if k, generated := generationOf(item.Resource(), placeOf(item)); generated && x.proofs.generations[k] != "" {
		return "is an unused kustomize generation beside " + x.proofs.generations[k] + ", which is in use"
	}
	return ""
}

var certificate = schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}

func isCertManagers(key string) bool {
	return (strings.HasPrefix(key, "cert-manager.io/") && key != "cert-manager.io/allow-direct-injection") || key == "controller.cert-manager.io/fao"
}

func (p *proofs) addCustom(u User, object *unstructured.Unstructured) {
	if object.GroupVersionKind().GroupKind() == certificate {
		p.certificates[u.ref.Name], p.issued[evidence.Field(object, "spec.secretName")] = true, true
	}
}

// certificateGone is no proof, since a copy from another cluster looks the same. It says nothing of
// a Secret whose Certificate is in another namespace, or that another program has labelled or annotated.
func (x *Index) certificateGone(item cleanup.Item) string {
	name := item.Object().GetAnnotations()["cert-manager.io/certificate-name"]
	if item.Resource() != cleanup.Secrets || name == "" || !x.releases.served[certificate] ||
		x.proofs.certificates[name] || x.proofs.issued[item.Ref().Name] || foreignKey(item.Object(), isCertManagers) != "" {
		return ""
	}
	return "was issued for Certificate " + name + ", which is gone"
}
