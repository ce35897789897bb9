package rules

import (
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/ttl"
)

const (
	apiVersion = "kubesweep.io/v1"
	kind       = "Rules"
)

// The types below are the file's keys. Their JSON is hashed into a warning's revision, so every
// key is left out while unset: adding one must not void the warnings that were given.

type document struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Rules      []rule `json:"rules"`

	During    []string `json:"during"`
	NotDuring []string `json:"notDuring"`
}

type rule struct {
	Name        string `json:"name,omitzero"`
	Description string `json:"description,omitzero"`

	Resources        []cleanup.Resource `json:"resources,omitzero"`
	ExceptResources  []cleanup.Resource `json:"exceptResources,omitzero"`
	IgnoreMissing    bool               `json:"ignoreMissing,omitzero"`
	Namespaces       []string           `json:"namespaces,omitzero"`
	ExceptNamespaces []string           `json:"exceptNamespaces,omitzero"`

	Names          []string      `json:"names,omitzero"`
	Selector       string        `json:"selector,omitzero"`
	When           string        `json:"when,omitzero"`
	OlderThan      time.Duration `json:"olderThan,omitzero"`
	Since          *since        `json:"since,omitzero"`
	DeploymentTime string        `json:"deploymentTime,omitzero"`
	TTL            []ttl.Dialect `json:"ttl,omitzero"`
	Finished       *finished     `json:"finished,omitzero"`
	KeepNewest     *keepNewest   `json:"keepNewest,omitzero"`
	Orphaned       string        `json:"orphaned,omitzero"`
	Unless         []other       `json:"unless,omitzero"`

	NamespaceSelector string   `json:"namespaceSelector,omitzero"`
	OnlyIf            []other  `json:"onlyIf,omitzero"`
	MayBeAbsent       []string `json:"mayBeAbsent,omitzero"`

	IncludeControlled  bool `json:"includeControlled,omitzero"`
	IncludeGitOps      bool `json:"includeGitOps,omitzero"`
	IncludeBoundClaims bool `json:"includeBoundClaims,omitzero"`
	IncludeClaims      bool `json:"includeClaims,omitzero"`
	NoHooks            bool `json:"noHooks,omitzero"`

	Action    *action       `json:"action,omitzero"`
	Warn      time.Duration `json:"warn,omitzero"`
	WarnAhead bool          `json:"warnAhead,omitzero"`

	During    []string `json:"during,omitzero"`
	NotDuring []string `json:"notDuring,omitzero"`
}

type since struct {
	Condition string `json:"condition,omitzero"`
	Status    string `json:"status,omitzero"`
	Field     string `json:"field,omitzero"`
}

type finished struct {
	Succeeded time.Duration `json:"succeeded,omitzero"`
	Failed    time.Duration `json:"failed,omitzero"`
	Evicted   time.Duration `json:"evicted,omitzero"`
}

type keepNewest struct {
	Count           *int32   `json:"count,omitzero"`
	Succeeded       *int32   `json:"succeeded,omitzero"`
	Failed          *int32   `json:"failed,omitzero"`
	CountAnnotation string   `json:"countAnnotation,omitzero"`
	GroupBy         []string `json:"groupBy,omitzero"`
}

// other describes the objects of a join.
type other struct {
	Resource     cleanup.Resource `json:"resource,omitzero"`
	AnyNamespace bool             `json:"anyNamespace,omitzero"`
	Selector     string           `json:"selector,omitzero"`
	When         string           `json:"when,omitzero"`
	Key          string           `json:"key,omitzero"`
	OtherKey     string           `json:"otherKey,omitzero"`
}

type action struct {
	Delete *deletion         `json:"delete,omitzero"`
	Evict  *struct{}         `json:"evict,omitzero"`
	Scale  *replicas         `json:"scale,omitzero"`
	Label  map[string]string `json:"label,omitzero"`
	Strip  *strip            `json:"strip,omitzero"`
}

// replicas is a number that is not negative, or previous.
type replicas int32

const previous replicas = -1

type deletion struct {
	Cascade string `json:"cascade,omitzero"`
}

type strip struct {
	Labels         []string      `json:"labels,omitzero"`
	Annotations    []string      `json:"annotations,omitzero"`
	Finalizers     []string      `json:"finalizers,omitzero"`
	TerminatingFor time.Duration `json:"terminatingFor,omitzero"`
}
