package cleanup

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// AnyKeepMark stands for every keep mark, those of later releases too.
const AnyKeepMark = "*"

// Override is the one way past a protection. It is for a tool that cleans up its own children, as a
// drain or a prune does. The zero Override gets past none.
type Override struct {
	// KeepMarks do not protect, unless they are among Except. Both have keys, and the first may
	// have [AnyKeepMark]. [KeepMark] includes [KeepUntilMark].
	KeepMarks, Except []string
	// SystemNamespaces adds kube-system, kube-public and kube-node-lease to [AllNamespaces] and [WholeCluster].
	SystemNamespaces bool
	// Self lets [Sequence.Run] end by deleting the matches that the program itself runs on, such as
	// its own namespace, without waiting for them.
	Self bool

	// Leave lets a [Sequence] go on past the matches that stay protected.
	Leave bool
	// Parent is an owner that is about to go. A match that a keep mark saves loses its reference to
	// that owner, and so holds up nothing and outlives it.
	Parent metav1.Object
}

func (o Override) ignores(key string) bool {
	return (slices.Contains(o.KeepMarks, key) || slices.Contains(o.KeepMarks, AnyKeepMark)) && !slices.Contains(o.Except, key)
}

// marksIgnoredBy has the keys that pass a test, which asks other overrides.
func marksIgnoredBy(ignores func(key string) bool) []string {
	return slices.DeleteFunc(slices.Clone(keepMarkKeys), func(key string) bool { return !ignores(key) })
}

func (o Override) widen(scope Scope) Scope {
	if o.SystemNamespaces && scope.reach != namedNamespaces {
		return scope.Including(kubeapi.SystemNamespaces()...)
	}
	return scope
}

func (o Override) validate() error {
	for i, key := range slices.Concat(o.KeepMarks, o.Except) {
		if !slices.Contains(keepMarkKeys, key) && (key != AnyKeepMark || i >= len(o.KeepMarks)) {
			return fmt.Errorf("the Override names %q, which is not the key of a keep mark such as helm.sh/resource-policy", key)
		}
	}
	if len(o.Except) > 0 && len(o.KeepMarks) == 0 {
		return errors.New("the Override has an Except but no KeepMarks: use AnyKeepMark")
	}
	if o.Parent != nil && uidOf(o.Parent) == "" {
		return errors.New("the Override's Parent has no UID: read it from the cluster first")
	}
	return nil
}

// uidOf is empty for a nil pointer too.
func uidOf(object metav1.Object) (uid types.UID) {
	_ = recovered("object", func() { uid = object.GetUID() })
	return uid
}
