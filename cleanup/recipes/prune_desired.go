package recipes

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

func (all identities) judgeUndesired(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	return all.undesired(pass, item.Ref())
}

// undesired matches what surely is none of the objects.
func (all identities) undesired(pass *cleanup.Pass, live cleanup.Ref) cleanup.Verdict {
	verdict := cleanup.Match("is not desired")
	for _, desired := range all[live.Name] {
		if desired.namespace != "" && live.Namespace != "" && desired.namespace != live.Namespace {
			continue
		}
		_, err := pass.ResolveKind(desired.kind.GroupKind().WithVersion(""))
		switch {
		case desired.mayBe(live, err == nil):
			return cleanup.Keep("is desired")
		case err != nil && !desired.typed:
			verdict = cleanup.Unknown("may be the desired object of that name, whose %v", err)
		}
	}
	return verdict
}

// mayBe errs towards keeping.
func (i identity) mayBe(live cleanup.Ref, served bool) bool {
	switch kind := groupKindOf(live); {
	case i.uid != "" && i.uid == live.UID:
		return true
	case i.kind.Kind == "Service" && kind == schema.GroupKind{Kind: "Endpoints"}: // they copy its labels
		return true
	case !strings.EqualFold(i.kind.Kind, kind.Kind):
		return false
	case i.kind.Group == kind.Group || (kubeapi.IsBuiltIn(i.kind.Group) && kubeapi.IsBuiltIn(kind.Group)):
		return true
	}
	return !served || i.kind.Version == "" // the kind may have moved to this group, or names none
}

// sparing protects a match whose deletion could take a desired object along.
type sparing struct {
	cleanup.Predicate
	desired identities
}

func (s sparing) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := s.Predicate.Judge(ctx, pass, item)
	if !verdict.IsMatch() || len(s.desired) == 0 {
		return verdict
	}
	taken, err := pass.Takes(ctx, item)
	if err != nil {
		verdict = cleanup.Unknown("its cascade cannot be checked: %v", err)
	}
	for _, ref := range taken {
		switch undesired := s.desired.undesired(pass, ref); {
		case undesired.IsKeep():
			return cleanup.Protect("its cascade would take %s: %s", ref, undesired.Reason())
		case undesired.IsUnknown():
			verdict = cleanup.Unknown("its cascade would take %s: %s", ref, undesired.Reason())
		}
	}
	return verdict
}
