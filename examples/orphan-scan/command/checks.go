package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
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
	// aliases are the other names that kubectl takes, beside the singular.
	aliases                  []string
	isDefault, clusterScoped bool
	// mustBeSelected is false if the check of owners selects the resource anyway and the user has
	// not named it, so that it is no failure if a tenant may not list it.
	mustBeSelected bool
}

func offeredChecks() []check {
	of := func(resource cleanup.Resource, aliases ...string) check {
		plural, _, _ := strings.Cut(string(resource), ".")
		return check{name: plural, resource: resource, aliases: append(aliases, string(resource), strings.TrimSuffix(plural, "s"))}
	}
	usual := []check{
		{name: owners, resource: cleanup.AnyResource}, of(cleanup.ConfigMaps, "cm"), of(cleanup.Secrets),
		of(cleanup.PersistentVolumeClaims, "pvc", "pvcs"), of(cleanup.ServiceAccounts, "sa"),
	}
	namespaced := []check{
		of(cleanup.RoleBindings), of(cleanup.Roles), of(cleanup.Services, "svc"), of("ingresses.networking.k8s.io", "ing", "ingress"),
		of("horizontalpodautoscalers.autoscaling", "hpa", "hpas"), of("poddisruptionbudgets.policy", "pdb", "pdbs"), {name: helm, resource: cleanup.Secrets},
	}
	clusterScoped := []check{
		of(cleanup.ClusterRoleBindings), of("apiservices.apiregistration.k8s.io"), of(cleanup.PersistentVolumes, "pv", "pvs"), of(cleanup.Namespaces, "ns"),
		of("mutatingwebhookconfigurations.admissionregistration.k8s.io", "webhooks"), of("validatingwebhookconfigurations.admissionregistration.k8s.io", "webhooks"),
	}
	for i := range usual {
		usual[i].isDefault = true
	}
	for i := range clusterScoped {
		clusterScoped[i].clusterScoped = true
	}
	return slices.Concat(usual, namespaced, clusterScoped)
}

func checkNames() []string {
	names := []string{allChecks, defaultChecks}
	for _, c := range offeredChecks() {
		names = append(names, c.name)
	}
	return names
}

func (c check) isCalled(word string) bool { return word == c.name || slices.Contains(c.aliases, word) }

// chooseChecks reads --check.
func chooseChecks(given []string, wholeCluster bool) (chosen []check, _ error) {
	offered, words := offeredChecks(), []string{}
	for _, word := range given {
		word = strings.ToLower(word)
		if word != allChecks && word != defaultChecks && !slices.ContainsFunc(offered, func(c check) bool { return c.isCalled(word) }) {
			return nil, unknownCheck(word, offered)
		}
		words = append(words, word)
	}
	for _, c := range offered {
		named, inScope := slices.ContainsFunc(words, c.isCalled), !c.clusterScoped || wholeCluster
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
	names := checkNames()
	for _, c := range offered {
		names = append(names, c.aliases...)
	}
	hint := ""
	if closest := cli.Closest(word, names); closest != "" {
		hint = fmt.Sprintf("did you mean %q? Otherwise ", closest)
	}
	return fmt.Errorf("--check %q: %schoose from %s, or all", word, hint, strings.Join(checkNames()[2:], ", "))
}
