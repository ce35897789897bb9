package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
)

// recordKey is the parent's annotation with the places of each Finalizer, by its name. It outlasts a change of the steps.
const recordKey = "kubesweep.io/teardown-v1"

// places has the resources of held children, with their sorted namespaces. That of a cluster-scoped one is empty.
type places map[cleanup.Resource][]string

func (p places) with(children []cleanup.Item) places {
	all := places{}
	maps.Copy(all, p)
	for _, child := range children {
		namespaces := all[child.Resource()]
		if i, found := slices.BinarySearch(namespaces, child.Ref().Namespace); !found {
			all[child.Resource()] = slices.Insert(slices.Clip(namespaces), i, child.Ref().Namespace)
		}
	}
	return all
}

func (p places) pipelines() (all []cleanup.Pipeline) {
	for _, resource := range slices.Sorted(maps.Keys(p)) {
		pipeline := patching(cleanup.In(p[resource]...), cleanup.Query{Resource: resource})
		if slices.Contains(p[resource], "") {
			pipeline.Scope, pipeline.Override.SystemNamespaces = cleanup.WholeCluster(), true
		}
		all = append(all, pipeline)
	}
	return all
}

func recordOf(parent client.Object) (map[string]places, error) {
	var stored map[string]places
	if text := parent.GetAnnotations()[recordKey]; text != "" {
		if err := json.Unmarshal([]byte(text), &stored); err != nil {
			return nil, fmt.Errorf("the annotation %s of %s cannot be read, so mend or remove it: %w", recordKey, parent.GetName(), err)
		}
	}
	record := map[string]places{}
	maps.Copy(record, stored)
	return record, nil
}

// findHeld returns the objects with any parent's hold, in the recorded places and those of the given children.
func (f Finalizer) findHeld(ctx context.Context, parent client.Object, children []cleanup.Item) ([]cleanup.Item, error) {
	record, err := recordOf(parent)
	if err != nil {
		return nil, err
	}
	return f.find(ctx, release(anyHold).appliesTo, record[f.Name].with(children).pipelines()...)
}

func (f Finalizer) record(ctx context.Context, parent client.Object, held places) error {
	record, err := recordOf(parent)
	if err != nil || maps.EqualFunc(record[f.Name], held, slices.Equal) {
		return err
	}
	record[f.Name] = held
	text, _ := json.Marshal(record) // it holds only strings
	annotate := func(object client.Object) bool {
		annotations := map[string]string{}
		maps.Copy(annotations, object.GetAnnotations())
		annotations[recordKey] = string(text)
		object.SetAnnotations(annotations)
		return true
	}
	live, err := f.patch(ctx, parent, annotate)
	if err == nil { // or the caller's next Update would take it off
		annotate(parent)
		parent.SetManagedFields(live.GetManagedFields())
	}
	return err
}
