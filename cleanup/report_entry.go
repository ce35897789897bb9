package cleanup

import (
	"fmt"
	"time"
)

// Outcome is what became of one object. Later releases may add outcomes.
type Outcome string

const (
	// Planned is a match that was not acted on: in a dry run, in a run that was refused or cut
	// short, or because its Deleter said [NotYet].
	Planned Outcome = "planned"
	// Deleted means that this UID no longer exists.
	Deleted Outcome = "deleted"
	// AlreadyGone is a match that something else deleted first.
	AlreadyGone Outcome = "already-gone"
	// Terminating is being deleted and is still held. The reason says by what.
	Terminating Outcome = "terminating"
	// Patched was changed, and not deleted.
	Patched Outcome = "patched"
	// Handled is a match on which a [SideEffect] has acted, and that was not written to.
	Handled Outcome = "handled"
	// Warned is a match that has been given notice, and whose period has not run out. See [Warn].
	Warned Outcome = "warned"
	// Protected is a match that a keep mark or another protection saved.
	Protected Outcome = "protected"
	// Undecided had the verdict Unknown.
	Undecided Outcome = "unknown"
	// Failed is a match whose write failed.
	Failed Outcome = "failed"
	// Kept did not match. It has an entry only if it has a [Grade], is left to its controller, or
	// had matched earlier in the run or in the plan.
	Kept Outcome = "kept"
)

// Action is what is planned for an object, after any warning: "delete", "change" or "withdraw-warning".
type Action string

const (
	deletes          Action = "delete"
	changes          Action = "change"
	withdrawsWarning Action = "withdraw-warning"
)

// Entry is one object in a report.
type Entry struct {
	Ref
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Action is set if the object is [Planned].
	Action Action `json:"action,omitempty"`
	// Created is unset for an object that the run did not read. Bytes is the capacity of a claim or a volume,
	// if a stage reads its spec and status. Owner is by the pipeline's OwnerKey.
	Created time.Time `json:"created,omitzero"`
	Bytes   int64     `json:"bytes,omitempty"`
	Owner   string    `json:"owner,omitempty"`
	// Grade is the verdict's, if it has one.
	Grade Grade `json:"grade,omitempty"`
	// Reader is who may need a [Doubtful] object.
	Reader string `json:"reader,omitempty"`
	// Rank is how likely a [Doubtful] object is to be litter.
	Rank Rank `json:"rank,omitempty"`
	// Step names the step of a [Sequence].
	Step string `json:"step,omitempty"`
	// Rule names the rule of a [Group], and Cluster the cluster of a [Fleet].
	Rule    string `json:"rule,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Dependants is filled in if the pipeline asks for a preview. It is what would go with a planned
	// object, or leads to the dependants for whose sake one is protected.
	Dependants []Dependant `json:"dependants,omitempty"`
}

// Format prints an entry like "deleted Job ci/build-1: succeeded 9h ago". Its String method is
// that of its [Ref], and names only the object.
func (e Entry) Format(state fmt.State, verb rune) {
	fmt.Fprintf(state, fmt.FormatString(state, verb), string(e.Outcome)+" "+e.String()+": "+e.Reason)
}

// Dependant is an object that would go with another, as docs/cascades.md lists them. An object with
// several owners is listed once, under the last to go. All that lies more than 16 levels deep is listed at that level.
type Dependant struct {
	Ref
	// Reason says why it must stay, beneath an entry that is protected for its sake.
	Reason     string      `json:"reason,omitempty"`
	Dependants []Dependant `json:"dependants,omitempty"`
}
