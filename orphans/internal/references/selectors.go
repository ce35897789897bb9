package references

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
)

var (
	namespaceSetting = regexp.MustCompile(`(?i)(?:namespaces?| -n)[= ]+["']?([a-z0-9,-]+)`)
	selectorSetting  = regexp.MustCompile(`(?i)(?:selectors?|labels?|label[-_]key| -l)[= ]+["']?([\w./=,-]+)`)
)

// filters reads which namespaces and labels a container is told to look at.
func (u User) filters(a *account, setting string) {
	lower := strings.ToLower(setting)
	if !slices.ContainsFunc([]string{"namespace", "selector", "label", " -n", " -l"}, func(hint string) bool { return strings.Contains(lower, hint) }) {
		return // far cheaper than the expressions
	}
	for _, match := range namespaceSetting.FindAllStringSubmatch(setting, -1) {
		for namespace := range strings.SplitSeq(match[1], ",") {
			a.watches[namespace] = true
		}
	}
	for _, match := range selectorSetting.FindAllStringSubmatch(setting, -1) {
		u.selectsBy("", match[1])
	}
}

// isSelector reports whether a custom resource's field may select targets by label.
func isSelector(field, parent string) bool {
	if field == "matchLabels" {
		field = parent + "Selector"
	}
	return strings.HasSuffix(field, "elector") &&
		!slices.ContainsFunc([]string{"namespace", "node", "pod"}, func(other string) bool { return strings.HasPrefix(field, other) })
}

func (u User) selectsBy(namespace, selector string) {
	for term := range strings.SplitSeq(selector, ",") {
		term = strings.TrimSpace(strings.Replace(term, "==", "=", 1))
		if !plainLabel.MatchString(term) { // every object has some "app"
			u.hold(u.index.programs.selectors, place{namespace, term})
		}
	}
}

func (x *Index) doubtBySelector(item cleanup.Item) Doubt {
	labels, selectors := item.Object().GetLabels(), x.programs.selectors
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		for _, term := range []string{label + "=" + labels[label], label} {
			if user := cmp.Or(selectors[place{item.Ref().Namespace, term}].name, selectors[place{"", term}].name); user != nil {
				return Doubt{*user, *user + " selects by its label " + term}
			}
		}
	}
	return Doubt{}
}
