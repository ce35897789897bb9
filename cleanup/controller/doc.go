// Package controller fits package cleanup into a controller-runtime operator: a finalizer in one
// call, selecting from the manager's cache, kubebuilder's RBAC markers, and unit tests on the fake client.
package controller
