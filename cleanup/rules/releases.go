package rules

import (
	"slices"

	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func (r *rule) ofReleases() bool { return slices.Contains(r.Resources, recipes.HelmReleases) }

func (r *rule) releases() recipes.Releases {
	return recipes.Releases{IncludeClaims: r.IncludeClaims, NoHooks: r.NoHooks, IncludeGitOps: r.IncludeGitOps}
}

// checkReleaseKeys refuses the keys that are only for releases elsewhere, and those that do not fit them.
func (c compiler) checkReleaseKeys() {
	const releases = string(recipes.HelmReleases)
	if !c.ofReleases() {
		c.refuse(c.IncludeClaims, &c.IncludeClaims, "includeClaims needs the resource "+releases)
		c.refuse(c.NoHooks, &c.NoHooks, "noHooks needs the resource "+releases)
		return
	}
	const unfit = " does not apply to " + releases
	c.refuse(len(c.Resources) > 1, &c.Resources, releases+" needs a rule of its own")
	c.refuse(c.ExceptResources != nil, &c.ExceptResources, "exceptResources"+unfit+": give an object a keep mark")
	c.refuse(c.Action != nil, &c.Action, "action"+unfit+", which are uninstalled")
	c.refuse(c.Since != nil, &c.Since, "since"+unfit+", whose age counts from the last deployment")
	c.refuse(c.Finished != nil, &c.Finished, "finished"+unfit)
	c.refuse(c.Orphaned != "", &c.Orphaned, "orphaned"+unfit)
	c.refuse(c.IncludeControlled, &c.IncludeControlled, "includeControlled"+unfit)
	c.refuse(c.KeepNewest != nil && c.KeepNewest.Count == nil, &c.KeepNewest, "keepNewest takes a count for "+releases)
}
