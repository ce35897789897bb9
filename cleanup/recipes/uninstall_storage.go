package recipes

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/evidence"
	"github.com/kubesweep/kubesweep/internal/managed"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

const statefulSets cleanup.Resource = "statefulsets.apps"

// claimMaker is a StatefulSet, as far as it tells its claims. Its UID is empty if it is gone.
type claimMaker struct {
	cleanup.Ref
	templates []string
	selector  labels.Set
}

// made goes by the name and the labels that the controller gives. A claim that a user has prepared has only the name.
func (m claimMaker) made(claim cleanup.Object) bool {
	return claim.GetNamespace() == m.Namespace && m.selector.AsSelectorPreValidated().Matches(labels.Set(claim.GetLabels())) &&
		slices.ContainsFunc(m.templates, func(template string) bool {
			ordinal, named := strings.CutPrefix(claim.GetName(), template+"-"+m.Name+"-")
			_, err := strconv.ParseUint(ordinal, 10, 32)
			return named && err == nil
		})
}

// claims finds what the manifest's StatefulSets have made and do not own.
type claims struct{ *inventory }

func (c claims) sets() cleanup.Read {
	return cleanup.Read{Resource: statefulSets, Names: c.only(statefulSets), Whole: true}
}

// makers prefers the live StatefulSet to the manifest's word, which must do once an earlier run has taken that.
func (c claims) makers(ctx context.Context, pass *cleanup.Pass) (map[types.NamespacedName]claimMaker, error) {
	makers := map[types.NamespacedName]claimMaker{}
	for _, name := range c.names[statefulSets] {
		for _, listed := range c.members[kindAndName{schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}, name}] {
			maker := claimMaker{Ref: cleanup.Ref{Kind: listed.Kind, Namespace: cmp.Or(listed.Metadata.Namespace, c.namespace), Name: name}, selector: listed.Spec.Selector.MatchLabels}
			for _, template := range listed.Spec.VolumeClaimTemplates {
				maker.templates = append(maker.templates, template.Metadata.Name)
			}
			makers[types.NamespacedName{Namespace: maker.Namespace, Name: name}] = maker
		}
	}
	for item, err := range pass.List(ctx, c.sets()) {
		if err != nil {
			return nil, err
		}
		set, err := cleanup.As[*appsv1.StatefulSet](item)
		if err != nil {
			return nil, err
		}
		if c.has(item.Ref()) {
			maker := claimMaker{Ref: item.Ref(), selector: cmp.Or(set.Spec.Selector, &metav1.LabelSelector{}).MatchLabels}
			for _, template := range set.Spec.VolumeClaimTemplates {
				maker.templates = append(maker.templates, template.Name)
			}
			makers[types.NamespacedName{Namespace: set.Namespace, Name: set.Name}] = maker
		}
	}
	return makers, nil
}

// find notes the claims while their StatefulSets are still there to tell.
func (c claims) find(scope cleanup.Scope) cleanup.Precondition {
	needs := cleanup.Needs{Lists: []cleanup.Read{c.sets()}, OptionalLists: []cleanup.Read{{Resource: cleanup.PersistentVolumeClaims, ClusterWide: true}}}
	return cleanup.Precondition{Scope: scope, Needs: needs, Check: func(ctx context.Context, pass *cleanup.Pass) cleanup.Verdict {
		makers, err := c.makers(ctx, pass)
		if err != nil {
			return cleanup.Unknown("cannot read the manifest's StatefulSets: %v", err)
		}
		for _, maker := range makers {
			var names []string
			for item, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.PersistentVolumeClaims, Namespace: maker.Namespace}) {
				if apierrors.IsForbidden(err) {
					break
				} else if err != nil {
					return cleanup.Unknown("cannot read the claims of %s: %v", maker.Ref, err)
				}
				if c.isLeftBy(maker, item) {
					c.claimMakers.put(item, maker.Ref)
					names = append(names, item.Ref().Name)
				}
			}
			c.claimsLeft.values.Store(maker.UID, names)
		}
		return cleanup.Match("the claims are known")
	}}
}

func (c claims) isLeftBy(maker claimMaker, item cleanup.Item) bool {
	claim := item.Object()
	owned := slices.ContainsFunc(claim.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == maker.Kind && owner.Name == maker.Name })
	// A release's word on a StatefulSet that is gone is only a tenant's, so the claim must bear it out.
	proven := maker.UID != "" || c.release.Name == "" || (claim.GetNamespace() == c.release.Namespace && c.release.IsCalled(managed.InstanceOf(claim)))
	return maker.made(claim) && proven && !owned && !c.has(item.Ref())
}

// nameThem always matches. It puts the claims that stay into their StatefulSet's entry, which takes no right to delete them.
func (c claims) nameThem(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if names, _ := c.claimsLeft.get(item.Ref().UID); len(names) > 0 {
		return cleanup.Match("leaves %s: %s", phrase.Count(len(names), "claim"), sample(names))
	}
	return cleanup.Match("")
}

func (c claims) areMade(_ context.Context, _ *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if maker, made := c.claimMakers.get(item.Ref().UID); made {
		return cleanup.Match("%s has made it", maker)
	}
	return cleanup.Keep("no StatefulSet of the manifest has made it")
}

// areFree matches a claim whose StatefulSet is gone, and that nothing else has come to use.
func (c claims) areFree() cleanup.Predicate {
	needs := cleanup.Needs{Lists: []cleanup.Read{c.sets(), {Resource: cleanup.Pods}}}
	return judging{needs: needs, PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		maker, made := c.claimMakers.get(item.Ref().UID)
		if !made {
			return c.areMade(ctx, pass, item)
		}
		makers, err := cleanup.Evidence(ctx, pass, c, func(ctx context.Context) (map[types.NamespacedName]claimMaker, error) { return c.makers(ctx, pass) })
		user, unread := otherUser(ctx, pass, item.Ref(), maker)
		switch set := makers[types.NamespacedName{Namespace: maker.Namespace, Name: maker.Name}]; {
		case err != nil || unread != nil:
			return cleanup.Unknown("cannot tell whether it is in use: %v", cmp.Or(err, unread))
		case set.UID != "" && !cleanup.TakenEarlier(ctx, set.UID):
			return cleanup.Protect("%s has made it, and stays", maker)
		case user != "" && c.has(cleanup.Ref{APIVersion: "v1", Kind: "Namespace", Name: maker.Namespace}):
			return cleanup.Keep("is left to its Namespace, as is Pod %s", user)
		case user != "":
			return cleanup.Protect("%s has made it, but Pod %s uses it", maker, user)
		}
		if deployer := managed.DeployerOf(item.Object()); deployer.Tool == managed.Helm && deployer != c.release {
			return cleanup.Protect("%s has made it, but it belongs to %s", maker, deployer)
		}
		return c.areMade(ctx, pass, item)
	}}
}

// otherUser names a Pod that mounts a claim, and does not go with the workloads.
func otherUser(ctx context.Context, pass *cleanup.Pass, claim, set cleanup.Ref) (string, error) {
	type key struct{ set cleanup.Ref }
	users, err := cleanup.Evidence(ctx, pass, key{set}, func(ctx context.Context) (map[string]string, error) {
		users := map[string]string{}
		return users, evidence.Each(ctx, pass, cleanup.Read{Resource: cleanup.Pods, Namespace: set.Namespace, Whole: true}, func(pod *corev1.Pod) {
			for _, volume := range pod.Spec.Volumes {
				if volume.PersistentVolumeClaim != nil && !isTaken(ctx, pod) {
					users[volume.PersistentVolumeClaim.ClaimName] = pod.Name
				}
			}
		})
	})
	return users[claim.Name], err
}

// isTaken is true of what is on its way out or, in a plan, would be.
func isTaken(ctx context.Context, object cleanup.Object) bool {
	owners := object.GetOwnerReferences()
	return object.GetDeletionTimestamp() != nil || cleanup.TakenEarlier(ctx, object.GetUID()) ||
		(len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return !cleanup.TakenEarlier(ctx, owner.UID) }))
}

// isUnclaimed protects a volume whose claim stays. Its deletion would hang, and take the data once that claim went.
var isUnclaimed = judging{
	needs: cleanup.Needs{
		Whole: []cleanup.Resource{cleanup.PersistentVolumes}, Lists: []cleanup.Read{{Resource: cleanup.PersistentVolumeClaims, ClusterWide: true}},
		OptionalLists: []cleanup.Read{{Resource: cleanup.Namespaces, ClusterWide: true}},
	},
	PredicateFunc: func(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
		volume, err := cleanup.As[*corev1.PersistentVolume](item)
		if err != nil {
			return cleanup.Unknown("%v", err)
		}
		bound := volume.Spec.ClaimRef
		if bound == nil || bound.Name == "" || bound.Namespace == "" {
			return cleanup.Match("")
		}
		for namespace, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Namespaces, Names: cleanup.Only(bound.Namespace)}) {
			if err == nil && cleanup.TakenEarlier(ctx, namespace.Ref().UID) {
				return cleanup.Match("")
			}
		}
		for claim, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.PersistentVolumeClaims, Namespace: bound.Namespace, Names: cleanup.Only(bound.Name)}) {
			if err != nil {
				return cleanup.Unknown("cannot tell whether its claim stays: %v", err)
			}
			if (bound.UID == "" || bound.UID == claim.Ref().UID) && !isTaken(ctx, claim.Object()) {
				return cleanup.Protect("is bound to %s, which stays", claim.Ref())
			}
		}
		return cleanup.Match("")
	},
}
