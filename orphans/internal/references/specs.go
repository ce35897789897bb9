package references

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// spec is what a custom resource's spec suggests beyond the names in it.
type spec struct {
	user      *string
	namespace string
	// clues are true if they are meant as references.
	clues      map[string]bool
	namespaces map[string]bool
	// links are the objects that it may refer to, of whatever kind.
	links []place
	// selects is true if it picks objects by label, hasPods if it describes Pods, and dormant if it
	// is switched off. The first two are false of a plain workload, whose template says all.
	selects, hasPods, dormant bool
}

var dormantWord = regexp.MustCompile(`(?i)suspend|pause|hibernat|stopped|halted|shutdown`)

// field reads one field of a spec, at any depth.
func (u User) field(name, parent string, value any) {
	s := u.spec
	switch name {
	case "image", "containers", "podTemplate", "podSpec":
		s.hasPods = true
	case "replicas", "instances":
		s.dormant = s.dormant || value == int64(0)
	}
	s.selects = s.selects || (strings.HasSuffix(name, "elector") && name != "nodeSelector" && name != "labelSelector")
	text, isText := value.(string)
	if value == true || (isText && strings.HasSuffix(strings.ToLower(name), "state")) {
		s.dormant = s.dormant || dormantWord.MatchString(name+text)
	}
	u.mayDefaultTo(name)
	if text == "" || len(text) > longestName || strings.ContainsAny(text, " \n") {
		return
	}
	switch refers := u.index.refers(name, parent); {
	case refers || strings.HasSuffix(name, "Name"): // Istio, for one, reads NAME-cacert beside NAME
		for _, namespace := range append(slices.Clip(u.elsewhere), u.namespace) {
			s.links = append(s.links, place{namespace, text})
		}
		u.clue(text+"-", refers && namesKind(strings.ToLower(parent+name)))
		u.clue("-"+text, false)
	case slices.Contains([]string{"regex", "regexp", "pattern", "prefix"}, name):
		u.clue(strings.TrimRight(leadingWord(strings.TrimPrefix(text, "^")), "-")+"-", false)
	}
}

// mayDefaultTo takes the first word of a field or kind, since a default is often called as its
// field is: artifact-repositories for artifactRepositoryRef.
func (u User) mayDefaultTo(compound string) {
	if i := strings.IndexFunc(compound, unicode.IsUpper); i > 0 && u.namespace != "" {
		note(u.index.clues.at, place{u.namespace, compound[:i] + "-"}, u.name)
	}
}

// finishSpec keeps what concerns other objects.
func (u User) finishSpec(object *unstructured.Unstructured) {
	s, c, p := u.spec, &u.index.clues, &u.index.programs
	here := place{namespace: u.namespace}
	if kind := u.ref.Kind; kind != "" {
		u.mayDefaultTo(strings.ToLower(kind[:1]) + kind[1:] + "Kind") // prometheus-operated is for a Prometheus
	}
	if content, _ := object.Object["spec"].(map[string]any); content["selector"] != nil && content["template"] != nil {
		s.selects, s.hasPods = false, false
	}
	if s.dormant || slices.ContainsFunc(slices.Collect(maps.Keys(object.GetAnnotations())), dormantWord.MatchString) {
		note(p.dormant, here, u.name)
	}
	if s.hasPods {
		note(p.operated, here, u.name)
	}
	if at := (place{u.namespace, u.ref.Name}); c.given[at] != nil {
		maps.Copy(c.given[at], s.namespaces)
	} else if len(s.namespaces) > 0 {
		c.given[at] = maps.Clone(s.namespaces)
	}
	if len(s.clues) > 0 && (s.selects || len(s.links)+len(s.namespaces) > 0) {
		c.specs = append(c.specs, s)
	}
}

// doubtByOperator finds a custom resource whose Pods get more than its spec shows: its operator's
// defaults, and the parameters of a run.
func (x *Index) doubtByOperator(namespace string) Doubt {
	if user := x.programs.operated[place{namespace: namespace}]; user != nil {
		return Doubt{*user, "an operator starts Pods for " + *user + ", and may go by names of its own"}
	}
	return Doubt{}
}
