package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/orphans"
)

// The values of --check that are no resources.
const (
	allChecks     = "all"
	defaultChecks = "default"
	owners        = "owners"
	helm          = "helm"
)

type check struct {
	name     string
	resource cleanup.Resource
	// known is nil if the check does not go by its resource's names.
	known     *kubeapi.Resource
	isDefault bool
	// mustBeSelected is false if the check of owners selects the resource anyway and the user has
	// not named it, so that it is no failure if a tenant may not list it.
	mustBeSelected bool
}

func offeredChecks() []check {
	checks := []check{{name: owners, resource: cleanup.AnyResource, isDefault: true}}
	defaults := []cleanup.Resource{cleanup.ConfigMaps, cleanup.Secrets, cleanup.PersistentVolumeClaims, cleanup.ServiceAccounts}
	for _, known := range kubeapi.BuiltIns() {
		resource := cleanup.Resource(known.String())
		if isDefault := slices.Contains(defaults, resource); isDefault || slices.Contains(orphans.Leftover{}.Resources(), resource) {
			checks = append(checks, check{name: known.Plural, resource: resource, known: known, isDefault: isDefault})
		}
	}
	return append(checks, check{name: helm, resource: cleanup.Secrets})
}

func checkNames() []string {
	names := []string{allChecks, defaultChecks}
	for _, c := range offeredChecks() {
		names = append(names, c.name)
	}
	return names
}

func (c check) isCalled(word string) bool {
	if word == c.name || (word == "pvcs" && c.resource == cleanup.PersistentVolumeClaims) {
		return true
	}
	name, err := kubeapi.ParseName(word)
	if err != nil || c.known == nil {
		return false
	}
	known, err := kubeapi.Guess(name)
	return err == nil && known.String() == c.known.String()
}

// chooseChecks reads --check.
func chooseChecks(given []string, scope cleanup.Scope) (chosen []check, _ error) {
	offered, words := offeredChecks(), []string{}
	for _, word := range given {
		word = strings.ToLower(word)
		if word != allChecks && word != defaultChecks && !slices.ContainsFunc(offered, func(c check) bool { return c.isCalled(word) }) {
			return nil, unknownCheck(word, offered)
		}
		words = append(words, word)
	}
	for _, c := range offered {
		named, inScope := slices.ContainsFunc(words, c.isCalled), c.known == nil || c.known.Namespaced || scope.IsWholeCluster()
		if named && !inScope {
			return nil, fmt.Errorf("--check %s needs -A, since they are in no namespace", c.name)
		}
		c.mustBeSelected = named || c.name == owners || c.resource == cleanup.PersistentVolumeClaims || c.resource == cleanup.PersistentVolumes
		if named || (inScope && slices.Contains(words, allChecks)) || (c.isDefault && slices.Contains(words, defaultChecks)) {
			chosen = append(chosen, c)
		}
	}
	return chosen, nil
}

func unknownCheck(word string, offered []check) error {
	names := append(checkNames(), "pvcs")
	for _, c := range offered {
		if c.known != nil {
			names = append(names, c.known.Aliases...)
		}
	}
	hint := ""
	if closest := phrase.Closest(word, names); closest != "" {
		hint = fmt.Sprintf("did you mean %q? Otherwise ", closest)
	}
	return fmt.Errorf("--check %q: %schoose from %s, or all", word, hint, strings.Join(checkNames()[2:], ", "))
}
