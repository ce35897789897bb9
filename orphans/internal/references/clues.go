package references

import (
	"cmp"
	"maps"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

// clues are the names that a user may mean without giving them in full, or in a namespace that it
// does not give. A clue is a name, a prefix such as "cache-", or a suffix such as "-login".
type clues struct {
	// at gives the user of a clue in a namespace, or with the empty one in all.
	at map[place]*string
	// ofSettings holds in all namespaces, if a controller runs in its own.
	ofSettings map[place]*string
	// given has the namespaces in the spec of the custom resources of a name.
	given map[place]map[string]bool
	// specs are those whose clues may hold in other namespaces.
	specs []*spec
}

func newClues() clues {
	return clues{at: map[place]*string{}, ofSettings: map[place]*string{}, given: map[place]map[string]bool{}}
}

func note(users map[place]*string, at place, user *string) {
	if users[at] == nil {
		users[at] = user
	}
}

func isAffix(clue string) bool { return strings.HasPrefix(clue, "-") || strings.HasSuffix(clue, "-") }

// clue records a name or an affix. Only one that is meant as a reference can hold in all namespaces.
func (u User) clue(text string, meant bool) {
	c := &u.index.clues
	if isAffix(text) && (meant || u.namespace != "") {
		note(c.at, place{u.namespace, text}, u.name)
	}
	if meant {
		note(c.ofSettings, place{u.namespace, text}, u.name)
	}
	if u.spec != nil {
		u.spec.clues[text] = u.spec.clues[text] || meant
	}
}

// followSpecs looks for a custom resource's clues in the namespaces that it gives, in those of a
// store or class that it refers to, and in all if it selects Pods, which may run anywhere.
func (x *Index) followSpecs() {
	for _, s := range x.clues.specs {
		for _, link := range s.links {
			maps.Copy(s.namespaces, x.clues.given[link])
			maps.Copy(s.namespaces, x.clues.given[place{"", link.name}])
			if link.namespace != s.namespace && x.programs.customNames[link].name != nil {
				s.namespaces[link.namespace] = true
			}
			if x.inventory.find(cleanup.ServiceAccounts, link) != nil {
				x.access.sentBy[link] = append(x.access.sentBy[link], s)
			}
		}
		for clue, meant := range s.clues {
			if meant && s.selects {
				note(x.clues.at, place{"", clue}, s.user)
			}
			for namespace := range s.namespaces {
				if at := (place{namespace, clue}); isAffix(clue) || x.inventory.has(at) {
					note(x.clues.at, at, s.user)
				}
			}
		}
	}
}

// followControllers lets what a controller is told hold in each namespace that it may serve.
func (x *Index) followControllers() {
	for at, user := range x.clues.ofSettings {
		if everywhere := (place{"", at.name}); x.access.hasController[at.namespace] {
			if known := x.clues.at[everywhere]; known == nil || *user < *known { // the same user on every run
				x.clues.at[everywhere] = user
			}
		}
	}
}

func (x *Index) doubtByClue(item cleanup.Item) Doubt { return x.clues.doubt(placeOf(item)) }

func (c *clues) doubt(at place) Doubt {
	userOf := func(clue string) *string { return cmp.Or(c.at[place{at.namespace, clue}], c.at[place{"", clue}]) }
	if user := userOf(at.name); user != nil {
		return Doubt{*user, *user + " gives the name " + at.name + ", which may be looked up in this namespace"}
	}
	for i, r := range at.name {
		if r != '-' {
			continue
		}
		if user := userOf(at.name[:i+1]); user != nil {
			return Doubt{*user, *user + " may form a name that starts with " + at.name[:i+1]}
		}
		if user := userOf(at.name[i:]); user != nil {
			return Doubt{*user, *user + " may form a name that ends with " + at.name[i:]}
		}
	}
	return Doubt{}
}
