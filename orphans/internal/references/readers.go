package references

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// access joins roles, bindings and workloads, to say who may read a namespace's objects by a name
// that appears in no object.
type access struct {
	roles, clusterRoles []*role
	roleAt              map[place]*role
	bindings            []binding
	readers             map[readerKey]Doubt
	// starters and labellers give a workload that may start Pods in a namespace, or label them.
	starters, labellers map[string]string
	// hasController has the namespaces of the workloads that keep running and may act in all others.
	hasController map[string]bool
	// sentBy has the custom resources that name an account together with namespaces.
	sentBy map[place][]*spec
}

// readerKey stands for the objects of a resource in a namespace, or else for those with an
// application label, or for those whose name starts with a product's.
type readerKey struct {
	resource                        cleanup.Resource
	namespace, application, product string
}

type binding struct {
	held      *heldReferences
	namespace string
	role      place
	subjects  []rbacv1.Subject
}

func newAccess() access {
	return access{
		roleAt: map[place]*role{}, readers: map[readerKey]Doubt{}, starters: map[string]string{}, labellers: map[string]string{},
		hasController: map[string]bool{}, sentBy: map[place][]*spec{},
	}
}

func (u User) binding(roleRef rbacv1.RoleRef, subjects []rbacv1.Subject) {
	u = u.holding()
	u.subjects(subjects)
	for _, subject := range subjects {
		if at, isAccount := accountOf(subject, u.namespace); isAccount {
			u.names("", at.namespace)
			u.index.seekWhole(at.name)
		}
	}
	u.index.seekWhole(roleRef.Name)
	role := place{"", roleRef.Name}
	if roleRef.Kind == "Role" {
		role.namespace = u.namespace
	}
	u.index.access.bindings = append(u.index.access.bindings, binding{u.held, u.namespace, role, subjects})
}

func (x *Index) resolveAccess() {
	aggregate(x.access.clusterRoles)
	var others []func() // a workload is the better reader to name, so it goes first
	for _, b := range x.access.bindings {
		r := x.access.roleAt[b.role]
		if r == nil && b.role.namespace == "" && x.isPartial() {
			r = &role{abilities: ^abilities(0)} // a ClusterRole that is out of sight may allow anything
		}
		if r == nil {
			x.release(b.held, roleMissing)
			continue
		}
		x.release(b.held, "")
		for _, subject := range b.subjects {
			at, isAccount := accountOf(subject, b.namespace)
			r.bind(isAccount || isGroupOfAccounts(subject))
			if isAccount && b.namespace == "" {
				x.grantToSent(at, r.abilities)
			}
			if running := x.programs.accountAt[at]; isAccount && running != nil {
				x.grantToWorkload(b, running, r.abilities)
			} else if r.abilities != 0 {
				others = append(others, func() { x.grantToOther(b, subject, r.abilities) })
			}
		}
	}
	for _, grant := range others {
		grant()
	}
	for _, r := range x.access.roles {
		x.release(r.held, r.caveat())
	}
}

// grantToSent is for the account of a secret store or the like, which reads where a custom resource
// sends it. One that may start Pods is a deployment tool's.
func (x *Index) grantToSent(account place, may abilities) {
	if may&startsPods != 0 {
		return
	}
	for _, s := range x.access.sentBy[account] {
		for namespace := range s.namespaces {
			x.access.allow(readerKey{namespace: namespace}, *s.user, may, "in its namespace, as ServiceAccount "+account.namespace+"/"+account.name)
		}
	}
}

func isGroupOfAccounts(subject rbacv1.Subject) bool {
	return subject.Kind == rbacv1.GroupKind && (strings.HasPrefix(subject.Name, accountsGroup) || subject.Name == "system:authenticated")
}

// grantToOther is for a group, a user, or an account that no workload runs as.
func (x *Index) grantToOther(b binding, subject rbacv1.Subject, may abilities) {
	at, isAccount := accountOf(subject, b.namespace)
	// People and deployment tools hold Kubernetes' own roles. One that was written for a reader says more.
	purposeMade := b.role.namespace != "" || !slices.Contains([]string{"cluster-admin", "admin", "edit", "view"}, b.role.name)
	switch {
	case isAccount && x.inventory.find(cleanup.ServiceAccounts, at) != nil:
		if purposeMade || x.isMentioned(at) {
			x.grantToWorkload(b, &account{namespace: at.namespace, workload: "ServiceAccount " + at.namespace + "/" + at.name, lasting: true}, may)
		}
	case isGroupOfAccounts(subject) && b.namespace == "":
		namespace, isOfOne := strings.CutPrefix(subject.Name, accountsGroup+":")
		for _, a := range x.programs.accounts {
			if !isOfOne || a.namespace == namespace {
				x.grantToWorkload(b, a, may)
			}
		}
	case b.namespace == "" || isAccount:
	case isGroupOfAccounts(subject) || (subject.Kind == rbacv1.UserKind && purposeMade):
		x.access.allow(readerKey{namespace: b.namespace}, subject.Kind+" "+subject.Name, may&^(startsPods|labelsPods), "in its namespace")
	}
}

// isMentioned finds the account of Pods that a custom resource has not started yet.
func (x *Index) isMentioned(account place) bool {
	k := key{mentions, "", account}
	return x.firm[k] != nil || x.weak[k].user != nil
}

// grantToWorkload counts a cluster-wide permission only where the workload has a tie to the
// object, since every cluster has programs that may read everything.
func (x *Index) grantToWorkload(b binding, a *account, may abilities) {
	if !a.lasting {
		may &^= startsPods // a Job takes no further orders, and its settings were searched
	}
	if b.namespace != "" {
		x.access.allow(readerKey{namespace: b.namespace}, a.workload, may, "in its namespace")
		return
	}
	if a.lasting && may != 0 {
		x.access.hasController[a.namespace] = true
	}
	x.access.allow(readerKey{namespace: a.namespace}, a.workload, may, "in its namespace")
	for namespace := range a.watches {
		x.access.allow(readerKey{namespace: namespace}, a.workload, may, "anywhere, and is told of its namespace")
	}
	for application := range a.applications {
		x.access.allow(readerKey{application: application}, a.workload, may, "anywhere, and shares the application label "+application)
	}
	if a.product != "" {
		x.access.allow(readerKey{product: a.product}, a.workload, may, "anywhere, and its name starts with "+a.product+" too")
	}
}

func (a *access) allow(k readerKey, reader string, may abilities, where string) {
	if may&startsPods != 0 && k.namespace != "" {
		a.starters[k.namespace] = cmp.Or(a.starters[k.namespace], reader)
	}
	if may&labelsPods != 0 {
		a.labellers[k.namespace] = cmp.Or(a.labellers[k.namespace], reader)
	}
	for _, k.resource = range Targets() {
		switch _, known := a.readers[k]; {
		case known:
		case may&reads(k.resource) != 0:
			a.readers[k] = Doubt{reader, reader + " may read " + string(k.resource) + " " + where}
		case may&startsPods != 0:
			a.readers[k] = Doubt{reader, reader + " may start Pods " + where}
		}
	}
}

func (x *Index) doubtByPermission(item cleanup.Item) Doubt {
	doubt := x.access.readers[readerKey{resource: item.Resource(), namespace: item.Ref().Namespace}]
	for _, application := range applicationsOf(item.Object().GetLabels()) {
		doubt = cmp.Or(doubt, x.access.readers[readerKey{resource: item.Resource(), application: application}])
	}
	return cmp.Or(doubt, x.access.readers[readerKey{resource: item.Resource(), product: firstWord(item.Ref().Name)}])
}
