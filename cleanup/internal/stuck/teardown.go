package stuck

import (
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/internal/owners"
)

// TeardownPrefix and a parent's UID make the finalizer with which package controller holds a child for its side effect.
const TeardownPrefix = "kubesweep.io/teardown-v1."

func (q *Inquiry) teardownFinalizer(name string) Cause {
	if q.parents == nil {
		q.parents = map[string]*owners.Node{}
		for n := range q.Graph.Nodes() {
			q.parents[string(n.UID)] = n
		}
	}
	cause := Cause{
		Kind: Finalizer, Name: name, Problem: "the finalizer " + name + " waits for the teardown of a parent with that UID, which was not found",
		Remedy: "if that parent is gone, no teardown will come: remove this one finalizer",
		Leak:   "whatever the parent's operator would have removed outside the cluster with this object",
	}
	if parent := q.parents[strings.TrimPrefix(name, TeardownPrefix)]; parent != nil {
		cause.Problem = "the finalizer " + name + " waits for the operator of " + parent.String()
		cause.Remedy = "read that parent's status and its operator's log; if the operator is gone for good, remove this one finalizer"
	}
	return cause
}
