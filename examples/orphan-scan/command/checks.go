package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

// The values of --check that are no resources.
const (
	allChecks     = "all"
	defaultChecks = "default"
	owners        = "owners"
	helm          = "helm"
)

// aliases are the other names that kubectl takes, beside the singular and the full name.
var aliases = map[string][]string{
	"configmaps": {"cm"}, "persistentvolumeclaims": {"pvc", "pvcs"}, "serviceaccounts": {"sa"}, "services": {"svc"}, "ingresses": {"ing", "ingress"},
	"horizontalpodautoscalers": {"hpa", "hpas"}, "poddisruptionbudgets": {"pdb", "pdbs"}, "persistentvolumes": {"pv", "pvs"}, "namespaces": {"ns"},
	"mutatingwebhookconfigurations": {"webhooks"}, "validatingwebhookconfigurations": {"webhooks"},
}

func namesOf(check orphans.Check) []string {
	if check.Name == owners || check.Name == helm {
		return []string{check.Name}
	}
	return append([]string{check.Name, string(check.Resource), strings.TrimSuffix(check.Name, "s")}, aliases[check.Name]...)
}

func checkNames() []string {
	names := []string{allChecks, defaultChecks}
	for _, check := range orphans.Checks() {
		names = append(names, check.Name)
	}
	return names
}

// ChooseChecks reads the values of --check, such as "all". The selected resources leave out those that the check of owners covers
// and the user has not named, so that it is no failure if a tenant may not list them.
func ChooseChecks(given []string, wholeCluster bool) (chosen []orphans.Check, selected []cleanup.Resource, _ error) {
	known, words := []string{allChecks, defaultChecks}, []string{}
	for _, check := range orphans.Checks() {
		known = append(known, namesOf(check)...)
	}
	for _, word := range given {
		if word = strings.ToLower(word); !slices.Contains(known, word) {
			return nil, nil, unknownCheck(word, known)
		}
		words = append(words, word)
	}
	for _, check := range orphans.Checks() {
		named := slices.ContainsFunc(namesOf(check), func(name string) bool { return slices.Contains(words, name) })
		switch inScope := !check.ClusterScoped || wholeCluster; {
		case named && !inScope:
			return nil, nil, fmt.Errorf("--check %s needs -A, since they are in no namespace", check.Name)
		case named, inScope && slices.Contains(words, allChecks), check.Usual && slices.Contains(words, defaultChecks):
			if chosen = append(chosen, check); named || slices.Contains([]cleanup.Resource{cleanup.AnyResource, cleanup.PersistentVolumeClaims, cleanup.PersistentVolumes}, check.Resource) {
				selected = append(selected, check.Resource)
			}
		}
	}
	return chosen, selected, nil
}

func unknownCheck(word string, known []string) error {
	hint := ""
	if closest := cli.Closest(word, known); closest != "" {
		hint = fmt.Sprintf("did you mean %q? Otherwise ", closest)
	}
	return fmt.Errorf("--check %q: %schoose from %s, or all", word, hint, strings.Join(checkNames()[2:], ", "))
}
