package references

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// programs is what runs in a cluster: workloads, and the custom resources that operators act on.
type programs struct {
	accounts  []*account
	accountAt map[place]*account
	// These give a user for a name or, in applications, a label's value.
	names, customNames, applications map[place]holder
	// selectors gives a user for a label, written as KEY=VALUE or KEY.
	selectors map[place]holder
	// running has the names of the workloads that keep running, in any namespace.
	running map[string]bool
	// By namespace: a custom resource that describes Pods, one that is switched off, and a sign of a service mesh.
	operated, dormant, meshed map[place]*string
}

// holder is the best user to name in a reason: a Deployment is better than its Pod.
type holder struct {
	name  *string
	owned bool
}

func (u User) hold(holders map[place]holder, at place) {
	if old := holders[at]; old.name == nil || (old.owned && !u.owned) {
		holders[at] = holder{u.name, u.owned}
	}
}

// account sums up the workloads that run as one ServiceAccount.
type account struct {
	namespace, workload string
	// product is the word that a workload's name and its namespace start with, or empty.
	product string
	// lasting is true if a workload keeps running, unlike a Job.
	lasting, owned        bool
	watches, applications map[string]bool
}

func newPrograms() programs {
	return programs{
		accountAt: map[place]*account{}, names: map[place]holder{}, customNames: map[place]holder{},
		applications: map[place]holder{}, selectors: map[place]holder{}, running: map[string]bool{},
		operated: map[place]*string{}, dormant: map[place]*string{}, meshed: map[place]*string{},
	}
}

func (p *programs) addName(u User) { u.hold(p.names, place{u.namespace, u.ref.Name}) }

func (p *programs) addCustom(u User, labels map[string]string) {
	u.hold(p.customNames, place{u.namespace, u.ref.Name})
	for _, application := range applicationsOf(labels) {
		u.hold(p.applications, place{u.namespace, application})
	}
}

func (u User) workload(labels map[string]string, spec *corev1.PodSpec) {
	u.backs(labels)
	p := &u.index.programs
	if !u.owned || u.ref.Kind != "Pod" {
		p.addName(u)
	}
	at := place{u.namespace, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default")}
	a, lasting := p.accountAt[at], cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
	if a == nil {
		a = &account{namespace: u.namespace, watches: map[string]bool{}, applications: map[string]bool{}}
		p.accounts, p.accountAt[at] = append(p.accounts, a), a
	}
	if a.workload == "" || (lasting && !a.lasting) || (lasting == a.lasting && a.owned && !u.owned) {
		a.workload, a.lasting, a.owned = *u.name, lasting, u.owned
	}
	if word := firstWord(u.namespace); strings.HasPrefix(u.ref.Name, word) {
		a.product = word
	}
	for _, application := range slices.Concat(applicationsOf(labels), applicationsOf(u.labels)) {
		u.hold(p.applications, place{u.namespace, application})
		a.applications[application] = true
	}
	if lasting && !u.owned {
		p.running[u.ref.Name] = true
	}
	for _, container := range containersOf(spec) {
		for _, setting := range settingsOf(&container) {
			u.filters(a, setting)
		}
	}
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, "-")
	return word
}
