package references

import (
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
)

// inventory holds the targets. They are listed first, so that of all the text in a cluster only
// the words that are names need to be remembered.
type inventory struct {
	objects []*object
	// byPlace holds each object twice: with its namespace and without.
	byPlace    map[place][]*object
	dictionary dictionary
	complete   bool
	// postponed is the text that was met while names were still missing. Past maxPostponedBytes, the
	// targets are listed a second time instead.
	postponed      []func()
	postponedBytes int
}

const maxPostponedBytes = 4 << 20

type object struct {
	resource cleanup.Resource
	place
	// needed is true for an object that stays although nothing may refer to it.
	needed      bool
	specialType bool
	held        heldReferences
}

func newInventory() inventory {
	return inventory{byPlace: map[place][]*object{}, dictionary: dictionary{words: map[string]*word{}}}
}

func (i *inventory) add(item cleanup.Item) *object {
	o := &object{resource: item.Resource(), place: placeOf(item), needed: Vital(item) != "" || len(item.Object().GetOwnerReferences()) > 0}
	i.objects = append(i.objects, o)
	for _, at := range []place{o.place, {"", o.name}} {
		i.byPlace[at] = append(i.byPlace[at], o)
	}
	i.dictionary.add(o.name).isName = true
	i.dictionary.add(o.namespace).isNamespace = true
	return o
}

func (i *inventory) find(resource cleanup.Resource, at place) *object {
	for _, o := range i.byPlace[at] {
		if o.resource == resource {
			return o
		}
	}
	return nil
}

func (i *inventory) has(at place) bool { return len(i.byPlace[at]) > 0 }

func (i *inventory) finish() {
	i.complete = true
	for _, read := range i.postponed {
		read()
	}
	i.postponed = nil
}

// Lists reports whether an object was there when the index was made. Of a later one it knows too little.
func (x *Index) Lists(item cleanup.Item) bool {
	return x.inventory.find(item.Resource(), placeOf(item)) != nil
}

// followTargets makes the references of the targets that are in use firm, however long the chain.
// Those of the others stay weak: nothing here knows whether such a target will go in this run.
func (x *Index) followTargets() {
	queue := slices.Clone(x.inventory.objects)
	for ; len(queue) > 0; queue = queue[1:] {
		if o := queue[0]; len(o.held.references) > 0 && (o.needed || x.firmly(keysOf(o.resource, o.place)) != "") {
			for _, k := range x.release(&o.held, "") {
				queue = append(queue, x.inventory.byPlace[k.place]...)
			}
		}
	}
	for _, o := range x.inventory.objects {
		x.release(&o.held, notInUse)
	}
}
