package backup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

const (
	quotas cleanup.Resource = "resourcequotas"
	leases cleanup.Resource = "leases.coordination.k8s.io"
)

// foundations come first, in this order. Data is back before anything that could make it anew, and limits before what they limit.
var foundations = [][]cleanup.Resource{
	{cleanup.CustomResourceDefinitions, cleanup.Namespaces},
	{"storageclasses.storage.k8s.io", "priorityclasses.scheduling.k8s.io", "runtimeclasses.node.k8s.io", "ingressclasses.networking.k8s.io", cleanup.PersistentVolumes},
	{cleanup.PersistentVolumeClaims, cleanup.Secrets, cleanup.ConfigMaps},
	{cleanup.ServiceAccounts, cleanup.ClusterRoles, cleanup.Roles},
	{cleanup.ClusterRoleBindings, cleanup.RoleBindings, cleanup.Services, "endpoints"},
	{"limitranges", quotas, "networkpolicies.networking.k8s.io", "poddisruptionbudgets.policy"},
}

// The other levels leave room for chains. A longer one, or a cycle, is cut there: links are made afterwards anyway.
const (
	maxChain = 8
	// tokenLevel is after the accounts, without which Kubernetes deletes their tokens.
	tokenLevel   = 4
	builtInLevel = 10
	customLevel  = 20
	// needyLevel is for objects whose spec names the UID of another.
	needyLevel = 30
	// admissionLevel is for what can refuse the others while its backend starts.
	admissionLevel = 40
)

func baseLevel(s *saved) int {
	group := schema.ParseGroupResource(string(s.Resource)).Group
	switch i := slices.IndexFunc(foundations, func(level []cleanup.Resource) bool { return slices.Contains(level, s.Resource) }); {
	case s.isToken:
		return tokenLevel
	case group == "admissionregistration.k8s.io" || group == "apiregistration.k8s.io":
		return admissionLevel
	case i >= 0:
		return i
	case len(s.needs) > 0:
		return needyLevel
	case kubeapi.IsBuiltIn(group):
		return builtInLevel
	}
	return customLevel
}

// inLevels groups the objects that can be restored at once. An owner comes after its dependants,
// which its controller then finds in place.
func inLevels(sel *selection) (levels [][]*saved) {
	base := map[*saved]int{}
	for _, s := range sel.chosen {
		base[s] = baseLevel(s)
		s.level = base[s]
	}
	after := func(later, earlier *saved) {
		if first := base[later]; first >= builtInLevel && base[earlier] == first {
			later.level = min(max(later.level, earlier.level+1), first+maxChain)
		}
	}
	for range maxChain {
		for _, s := range sel.chosen {
			for _, uid := range s.needs {
				after(s, sel.byUID[uid])
			}
			for _, owner := range s.owners {
				if base[s] != needyLevel {
					after(sel.byUID[owner.UID], s)
				}
			}
		}
	}
	byLevel := map[int][]*saved{}
	for _, s := range sel.chosen {
		byLevel[s.level] = append(byLevel[s.level], s)
	}
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		slices.SortFunc(byLevel[level], func(a, b *saved) int { return strings.Compare(a.String(), b.String()) })
		levels = append(levels, byLevel[level])
	}
	return levels
}

// holdBackOwners keeps what would make missing data anew from coming back without it.
func (r *restorer) holdBackOwners(level []*saved) {
	var holdBack func(s, missing *saved)
	holdBack = func(s, missing *saved) {
		for _, reference := range s.owners {
			if owner := r.byUID[reference.UID]; owner != nil && owner.chosen && !owner.reached.Load() && owner.seen == nil {
				owner.err = fmt.Errorf("not created, since its controller would replace %s, which could not be restored", missing.Ref)
				owner.reached.Store(true)
				holdBack(owner, missing)
			}
		}
	}
	for _, s := range level {
		if s.err != nil && s.live.uid == "" && s.holdsData() {
			holdBack(s, s)
		}
	}
}
