package references

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// textKind says how likely a name in some text is meant as a reference.
type textKind int

const (
	// inOtherText, as in prose or a field of unknown meaning, only NAMESPACE/NAME is firm.
	inOtherText textKind = iota
	// inSettings, as in arguments or a configuration file, a distinctive name is firm too.
	inSettings
	// inReference, under a key such as secretName, every name is firm.
	inReference
)

// The caveats of weak references.
const (
	byChance          = "perhaps by chance"
	inOtherNamespaces = "which may mean another namespace"
	servicesMissing   = "whose Services are all missing"
	roleMissing       = "whose role is missing"
	notBound          = "which nothing binds"
	notInUse          = "which is not known to be in use itself"
)

var referenceKey = regexp.MustCompile(`(?i)secret|config[-_]?map|claim|pvc|account|credential|cert|tls|volume|(refs?|from)$`)

func suggestsReference(key string) bool { return referenceKey.MatchString(key) }

// found is what the dictionary knows of some texts that belong together.
type found struct {
	names      map[*word]bool // true for a name that came without a namespace
	namespaces map[string]bool
	qualified  map[place]bool
	sought     map[string]bool
	// clues has the affixes and the one-word names. Those that follow a key such as secretName are true.
	clues map[string]bool
}

func (f found) isEmpty() bool { return len(f.names)+len(f.sought)+len(f.clues) == 0 }

func (f *found) addClue(clue, before string) {
	if f.clues == nil {
		f.clues = map[string]bool{}
	}
	f.clues[clue] = f.clues[clue] || followsKey(before)
}

func (d *dictionary) search(texts ...string) (f found) {
	for _, text := range texts {
		scanAffixes(text, f.addClue)
		d.scan(text, func(w *word, namespace, before string) {
			if f.names == nil {
				f = found{map[*word]bool{}, map[string]bool{}, map[place]bool{}, map[string]bool{}, f.clues}
			}
			if w.isName && !w.distinctive() {
				f.addClue(w.text, before)
			}
			if w.isSought {
				f.sought[w.text] = true
			}
			if w.isNamespace {
				f.namespaces[w.text] = true
			}
			if w.isName {
				f.names[w] = f.names[w] || namespace == ""
			}
			if w.isName && namespace != "" {
				f.qualified[place{namespace, w.text}] = true
			}
		})
	}
	return f
}

// mentions records the names in some texts that belong together.
func (u User) mentions(kind textKind, texts ...string) {
	if inventory := &u.index.inventory; inventory.complete {
		u.mentionsFound(kind, inventory.dictionary.search(texts...))
	} else {
		u.postpone(kind, slices.Clone(texts))
	}
}

func (u User) postpone(kind textKind, texts []string) {
	inventory := &u.index.inventory
	for _, text := range texts {
		inventory.postponedBytes += len(text)
	}
	inventory.postponed = append(inventory.postponed, func() { u.mentions(kind, texts...) })
}

func (u User) mentionsFound(kind textKind, f found) {
	u.namesSought(f)
	for at := range f.qualified {
		u.mention(at, "")
	}
	for clue, followsKey := range f.clues {
		if isAffix(clue) {
			u.clue(clue, followsKey || kind == inReference)
		}
	}
	for w, bare := range f.names {
		caveat := byChance
		if kind == inReference || (kind == inSettings && w.distinctive()) {
			caveat = ""
		}
		if isOwn := w.text == u.ref.Name && target("", u.ref.Kind) != ""; !isOwn {
			note(u.index.proofs.mentioned, place{name: w.text}, u.name)
			if bare {
				u.clue(w.text, caveat == "" || f.clues[w.text])
			}
		}
		placed := u.mention(place{u.namespace, w.text}, caveat)
		for _, namespace := range u.elsewhere {
			placed = u.mention(place{namespace, w.text}, caveat) || placed
		}
		if bare && !placed && caveat == "" { // a program may look for it in a namespace of its own choice
			u.mention(place{"", w.text}, inOtherNamespaces)
		} else if bare && u.namespace != "" {
			u.mentionAmong(f.namespaces, w.text)
		}
	}
}

// mentionAmong is for a name and a namespace that stand apart, as in "get secret NAME -n NAMESPACE".
func (u User) mentionAmong(namespaces map[string]bool, name string) {
	if namesakes := u.index.inventory.byPlace[place{"", name}]; len(namesakes) < len(namespaces) {
		for _, o := range namesakes {
			if namespaces[o.namespace] {
				u.mention(o.place, byChance)
			}
		}
		return
	}
	for namespace := range namespaces {
		u.mention(place{namespace, name}, byChance)
	}
}

// mention reports whether there is an object at that place.
func (u User) mention(at place, caveat string) bool {
	if !u.index.inventory.has(at) {
		return false
	}
	itself := target("", u.ref.Kind)
	if u.held == nil || at != (place{u.namespace, u.ref.Name}) {
		u.add(reference{key{mentions, "", at}, caveat})
		return true
	}
	for _, o := range u.index.inventory.byPlace[at] { // an object's own name is no use of it
		if o.resource != itself {
			u.add(reference{key{mentions, o.resource, at}, caveat})
		}
	}
	return true
}

// annotations finds the references that ingress controllers, injectors, replicators and reloaders take.
func (u User) annotations(annotations map[string]string) {
	for name, value := range annotations {
		switch lower := strings.ToLower(name); {
		case strings.HasPrefix(name, deletionSecret) || name == corev1.ServiceAccountNameKey: // read exactly elsewhere
		case strings.HasPrefix(name, "warning.kubesweep.io/"): // a rule may have "secret" in its name
		case strings.Contains(lower, "secret") || strings.Contains(lower, "configmap"):
			u.mentions(inReference, value)
		case !isBookkeeping(name) && !isCertManagers(name):
			u.mentions(inOtherText, value)
		}
	}
}
