package references

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// hasTargets is true of the kinds that are left behind once what they refer to is gone. They are
// listed early too, so that their names and their targets' are looked for.
func hasTargets(resource cleanup.Resource) bool {
	return slices.Contains([]cleanup.Resource{
		cleanup.RoleBindings, cleanup.ClusterRoleBindings, Ingresses, Autoscalers, MutatingWebhooks, ValidatingWebhooks, APIServices, cleanup.PersistentVolumes,
	}, resource)
}

// findable is as much of a name as a dictionary can find. That of a role can hold any character.
func findable(name string) string {
	end := endOfWord(name, 0)
	for end < len(name) && name[end] == '.' {
		end = endOfWord(name, end+1)
	}
	return name[:end]
}

func (x *Index) seekWhole(name string) { x.inventory.dictionary.add(findable(name)).isSought = true }

// anyNamespace holds what is spelled anywhere. The empty one holds what is meant for all.
const anyNamespace = "*"

// spells records a name that may be meant for some namespaces.
func (u User) spells(name string, namespaces ...string) {
	for _, namespace := range append(namespaces, anyNamespace) {
		note(u.index.leftovers.spelledBy, place{namespace, findable(name)}, u.name)
	}
}

// spellsAmong is for a name in a text that gives namespaces too. An object's own name is no mention
// of it, nor is that in a report which it owns.
func (u User) spellsAmong(name string, namespaces map[string]bool) {
	if name == u.owner || (!u.custom && name == u.ref.Name) {
		return
	}
	u.spells(name, append(slices.Clip(u.elsewhere), u.namespace)...)
	const fewEnoughToBeMeant = 4
	if len(namespaces) <= fewEnoughToBeMeant {
		for namespace := range namespaces {
			u.spells(name, namespace)
		}
	}
}

// Spelled finds any mention of an object. A one-word name counts only if it may be meant for the object's namespace.
func (x *Index) Spelled(namespace, name string) Doubt {
	by, word := x.leftovers.spelledBy, findable(name)
	user := cmp.Or(by[place{namespace, word}], by[place{"", word}])
	if namespace == "" || strings.ContainsAny(word, "-.") {
		user = cmp.Or(user, by[place{anyNamespace, word}])
	}
	if user != nil {
		return Doubt{*user, *user + " mentions " + name}
	}
	return Doubt{}
}

// MayReturn finds what expects a missing object, or may make it again.
func (x *Index) MayReturn(namespace, name string) Doubt {
	if user := x.programs.namesake(place{namespace, name}, nil); user != nil {
		return Doubt{*user, "the name " + name + " may be derived from that of " + *user}
	}
	return cmp.Or(x.Spelled(namespace, name), x.clues.doubt(place{namespace, name}))
}

// Maker finds what may yet start Pods in a namespace, with the Services and accounts that they need.
func (x *Index) Maker(namespace string) Doubt {
	if namespace == "" {
		return Doubt{}
	}
	if user := x.programs.dormant[place{namespace: namespace}]; user != nil {
		return Doubt{*user, *user + " is switched off for now"}
	}
	if starter := x.access.starters[namespace]; starter != "" {
		return Doubt{starter, starter + " may start Pods there"}
	}
	return x.doubtByOperator(namespace)
}
