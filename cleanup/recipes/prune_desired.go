package recipes

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

func (all identities) judgeDesired(_ context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	return all.desired(pass, item.Ref())
}

// desired is a Keep only for what surely is none of the objects.
func (all identities) desired(pass *cleanup.Pass, live cleanup.Ref) cleanup.Verdict {
	verdict := cleanup.Keep("is not desired")
	for _, desired := range all[live.Name] {
		if desired.namespace != "" && live.Namespace != "" && desired.namespace != live.Namespace {
			continue
		}
		_, err := pass.ResolveKind(desired.kind.GroupKind().WithVersion(""))
		switch {
		case desired.mayBe(live, err == nil):
			return cleanup.Match("is desired")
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
	spared identities
}

func (s sparing) Judge(ctx context.Context, pass *cleanup.Pass, item cleanup.Item) cleanup.Verdict {
	verdict := s.Predicate.Judge(ctx, pass, item)
	if !verdict.IsMatch() || len(s.spared) == 0 {
		return verdict
	}
	if guarded := pass.Guard(ctx, item, func(ref cleanup.Ref) cleanup.Verdict { return s.spared.desired(pass, ref) }); !guarded.IsMatch() {
		return guarded
	}
	return verdict
}
