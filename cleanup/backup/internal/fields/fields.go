// Package fields compares and edits the JSON of objects.
package fields

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Map is a JSON object.
type Map = map[string]any

func keysOf(a, b Map) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

// Differences returns the paths at which two objects differ, and no value, which could be a secret.
func Differences(a, b Map) []string { return differences("", a, b, nil) }

func differences(path string, a, b any, found []string) []string {
	mapA, isMapA := a.(Map)
	mapB, isMapB := b.(Map)
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	switch {
	case (isMapA || a == nil) && (isMapB || b == nil):
		for _, key := range keysOf(mapA, mapB) {
			found = differences(strings.TrimPrefix(path+"."+key, "."), mapA[key], mapB[key], found)
		}
	case len(listA) == len(listB) && (listA != nil || listB != nil):
		for i := range listA {
			found = differences(path+"["+strconv.Itoa(i)+"]", listA[i], listB[i], found)
		}
	case !equality.Semantic.DeepEqual(a, b):
		found = append(found, path)
	}
	return found
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var inPointer = strings.NewReplacer("~", "~0", "/", "~1")

// Patch returns a JSON patch from one version of an object to another, or nil if they are equal. It
// tests the UID and each field that it changes, but not the resourceVersion, which a busy controller
// would never leave alone for long enough. For that reason it also overwrites status and managedFields.
func Patch(from, to Map) ([]byte, error) {
	var operations []operation
	var compare func(path string, from, to Map)
	compare = func(parent string, from, to Map) {
		for _, key := range keysOf(from, to) {
			path := parent + "/" + inPointer.Replace(key)
			inFrom, wasMap := from[key].(Map)
			inTo, isMap := to[key].(Map)
			switch {
			case equality.Semantic.DeepEqual(from[key], to[key]):
			case path == "/status" || path == "/metadata/managedFields":
				operations = append(operations, operation{"add", path, to[key]})
			case wasMap && isMap:
				compare(path, inFrom, inTo)
			case to[key] == nil:
				operations = append(operations, operation{"test", path, from[key]}, operation{"remove", path, nil})
			default:
				operations = append(operations, operation{"test", path, from[key]}, operation{"add", path, to[key]})
			}
		}
	}
	if compare("", from, to); len(operations) == 0 {
		return nil, nil
	}
	metadata, _ := from["metadata"].(Map)
	return json.Marshal(slices.Insert(operations, 0, operation{"test", "/metadata/uid", metadata["uid"]}))
}

// EachLeaf visits the values of a merge patch.
func EachLeaf(patch Map, path []string, visit func(path []string, value any)) {
	for key, value := range patch {
		if inner, ok := value.(Map); ok {
			EachLeaf(inner, append(slices.Clone(path), key), visit)
		} else {
			visit(append(slices.Clone(path), key), value)
		}
	}
}

// Rewrite replaces, innermost first and in place, each value by what change makes of it and its key.
func Rewrite(key string, value any, change func(key string, value any) any) any {
	switch value := value.(type) {
	case Map:
		for key, inner := range value {
			value[key] = Rewrite(key, inner, change)
		}
	case []any:
		for i, inner := range value {
			value[i] = Rewrite("", inner, change)
		}
	}
	return change(key, value)
}
