package recipes

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/managed"
)

// isMember matches the manifest's objects, but for those that the uninstall has no claim to.
func (in *inventory) isMember(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	if !in.has(item.Ref()) {
		return cleanup.Keep("is not in the manifest")
	}
	if spared, owns := in.ownersOfSpared.get(item.Ref().UID); owns {
		return cleanup.Protect("its cascade would take %s, which stays", spared)
	}
	return in.spares(ctx, pass, item)
}

// spares protects a member that is another's by now, or that the manifest marks to be kept.
func (in *inventory) spares(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	deployer := managed.DeployerOf(item.Object())
	own, _ := in.deployers.get(item.Ref().UID)
	switch {
	case in.release.Name != "" && managed.ReleaseOf(item.Object()) != in.release:
		return cleanup.Protect("does not belong to %s", in.release)
	case deployer != own && deployer != in.release && deployer != managed.Deployer{}:
		return cleanup.Protect("belongs to %s, and the manifest does not seem to", deployer)
	}
	for _, listed := range in.listings(item.Ref()) {
		written := listed.object()
		written.UID, written.ResourceVersion = item.Ref().UID, item.Object().GetResourceVersion()
		asListed, err := pass.Item(item.Resource(), written)
		if err != nil {
			return cleanup.Unknown("cannot read its keep marks in the manifest: %v", err)
		}
		if mark := cleanup.HasKeepMark().Judge(ctx, pass, asListed); mark.IsMatch() && !isMarked(ctx, pass, item) {
			return cleanup.Protect("%s in the manifest", mark.Reason())
		}
	}
	return cleanup.Match("is in the manifest")
}

// candidate is a deployer that some of the manifest's objects carry.
type candidate struct {
	managed.Deployer
	objects []cleanup.Item
	// votes counts those of them that a deployer would mark if it had applied the manifest.
	votes int
	// named is true if the manifest mentions it, and contradicted if it has labelled an object otherwise.
	named, contradicted bool
	// labelled is true if the manifest gives one of them an instance label.
	labelled bool
}

// isMarkedByItsDeployer leaves out what Helm installs without its annotations.
func (m member) isMarkedByItsDeployer() bool {
	return m.builtIn() != cleanup.CustomResourceDefinitions && m.builtIn() != cleanup.Namespaces && !managed.IsHelmHook(m.object())
}

// findDeployer notes which objects carry the release or tool that has applied the manifest. Any other has taken its objects over.
func (in *inventory) findDeployer(ctx context.Context, pass *cleanup.Pass, live []cleanup.Item) error {
	candidates := in.candidates(live)
	own := slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !c.named })
	if len(own) == 0 {
		var err error
		if own, err = in.infer(ctx, pass, candidates); err != nil {
			return err
		}
	}
	for _, c := range own {
		for _, item := range c.objects {
			in.deployers.put(item, c.Deployer)
		}
	}
	return nil
}

func (in *inventory) candidates(live []cleanup.Item) (all []*candidate) {
	for _, item := range live {
		deployer, listed := managed.DeployerOf(item.Object()), in.listings(item.Ref())[0]
		if deployer == (managed.Deployer{}) {
			continue
		}
		at := slices.IndexFunc(all, func(c *candidate) bool { return c.Deployer == deployer })
		if at < 0 {
			at, all = len(all), append(all, &candidate{Deployer: deployer})
		}
		c, label := all[at], managed.InstanceOf(listed.object())
		c.objects = append(c.objects, item)
		c.named = c.named || deployer.IsCalled(label) || deployer == managed.DeployerOf(listed.object())
		c.labelled = c.labelled || label != ""
		c.contradicted = c.contradicted || (label != "" && label != managed.InstanceOf(item.Object()))
		if listed.isMarkedByItsDeployer() {
			c.votes++
		}
	}
	return all
}

// infer finds the deployer of a manifest that names none. It counts against the manifest and not against
// what is left of it, or a second run would take the objects that the first one spared.
func (in *inventory) infer(ctx context.Context, pass *cleanup.Pass, candidates []*candidate) ([]*candidate, error) {
	var makers []*candidate
	releases := len(slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c.Tool != managed.Helm }))
	for _, c := range candidates {
		history, err := c.history(ctx, pass)
		hasAll := c.votes == in.voters && (c.votes > 0 || len(c.objects) == in.size)
		switch adopted := history.adopted && (history.complete || releases > 1); {
		case err != nil:
			return nil, err
		case c.contradicted || adopted || (history.hidden && releases > 1):
		case c.Tool == managed.Helm && c.labelled: // the label may be another release's name, or a constant of the chart
			if history.recorded && !history.adopted && (hasAll || !history.hasNeighbours) {
				makers = append(makers, c)
			}
		case hasAll, c.Tool == managed.Helm && 2*c.votes > in.voters:
			return []*candidate{c}, nil
		case history.recorded && (releases > 1 || !history.hasNeighbours):
			makers = append(makers, c)
		}
	}
	if len(makers) > 1 {
		return nil, nil
	}
	return makers, nil
}

// deployerHistory is what the metadata of Helm's records says of a release.
type deployerHistory struct {
	// complete is true if the first revision is recorded, and hasNeighbours if another release is.
	recorded, complete, hasNeighbours bool
	// adopted is true if one of its objects is older than all its records.
	adopted bool
	// hidden is true if the records may not be listed.
	hidden bool
}

func (c *candidate) history(ctx context.Context, pass *cleanup.Pass) (found deployerHistory, _ error) {
	if c.Tool != managed.Helm || len(validation.IsDNS1123Label(c.Namespace)) > 0 {
		return found, nil
	}
	older := slices.Clone(c.objects)
	for item, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Secrets, Namespace: c.Namespace, Labels: "owner=helm"}) {
		if apierrors.IsForbidden(err) {
			return deployerHistory{hidden: true}, nil
		} else if err != nil {
			return found, err
		}
		switch record, isRecord := managed.AsHelmRecord(item.Object()); {
		case !isRecord:
		case record.Release != c.Name:
			found.hasNeighbours = true
		default:
			found.recorded, found.complete = true, found.complete || record.Revision == 1
			older = slices.DeleteFunc(older, func(object cleanup.Item) bool { return !createdAt(object).Before(createdAt(item)) })
		}
	}
	found.adopted = found.recorded && len(older) > 0
	return found, nil
}

func createdAt(item cleanup.Item) time.Time { return item.Object().GetCreationTimestamp().Time }
