package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Workspace owns Jobs, and the ConfigMaps and Secrets that they use. See crd.yaml.
type Workspace struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		KeepSeconds int32    `json:"keepSeconds,omitempty"`
		Settings    []string `json:"settings,omitzero"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

// WorkspaceList is a list of Workspaces.
type WorkspaceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Workspace `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (w *Workspace) DeepCopyObject() runtime.Object {
	c := Workspace{w.TypeMeta, *w.DeepCopy(), w.Spec, w.Status}
	c.Spec.Settings, c.Status.Conditions = slices.Clone(c.Spec.Settings), slices.Clone(c.Status.Conditions)
	return &c
}

// DeepCopyObject implements runtime.Object.
func (l *WorkspaceList) DeepCopyObject() runtime.Object {
	list := &WorkspaceList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, w := range l.Items {
		list.Items = append(list.Items, *w.DeepCopyObject().(*Workspace))
	}
	return list
}

func newScheme() (*runtime.Scheme, error) {
	types, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.kubesweep.io", Version: "v1"}
	types.AddKnownTypes(version, &Workspace{}, &WorkspaceList{})
	metav1.AddToGroupVersion(types, version)
	return types, scheme.AddToScheme(types)
}
