package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesweep/kubesweep/cleanup/internal/stuck"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Fix applies the remedies whose cause is proven, to each cause that holds a stuck object. It
// takes out an admission webhook or deletes an APIService whose Service is gone, although those are
// outside any namespace, and then removes the named finalizers where they are the root cause.
// It never touches a Namespace's spec.finalizers. Its steps wait, so run it with a context that has
// a deadline. [Stuck.Await] sees the objects go.
func (s Stuck) Fix() Sequence {
	scope := WholeCluster().Including(s.Scope.named...).Except(s.Scope.excluded...)
	step := func(name string, remedy interface {
		Selector
		Predicate
		Deleter
	}) Step {
		return Step{Name: name, Pipeline: Pipeline{Override: Override{Leave: true}, Scope: scope, Selector: remedy, Predicate: remedy, Deleter: DryRunSafe(remedy)}}
	}
	sequence := Sequence{Steps: []Step{ // a dead webhook may refuse every other write
		step("webhooks", deadBackends{&s, stuck.Webhook}), step("apiservices", deadBackends{&s, stuck.APIService}),
	}}
	if len(s.Finalizers) > 0 {
		sequence.Steps = append(sequence.Steps, step("finalizers", leftFinalizers{&s}))
	}
	return sequence
}

// findings is the diagnosis that a pass's stages share.
func (s *Stuck) findings(ctx context.Context, pass *Pass) findings {
	found, _ := Evidence(ctx, pass, s, func(ctx context.Context) (findings, error) { return s.diagnose(ctx, pass), nil })
	return found
}

func selectRefs(ctx context.Context, pass *Pass, refs []Ref) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for found := range pass.lookUpByKind(ctx, refs, func(resource *kubeapi.Resource, refs []Ref) iter.Seq[lookup] {
			return pass.lookUp(ctx, kubeapi.Listing{Resource: resource, Whole: pass.wantsFull(resource)}, refs)
		}) {
			if !found.gone() && !yield(found.item, found.err) {
				return
			}
		}
	}
}

// deadBackends is all three stages of the step for one kind of cause.
type deadBackends struct {
	*Stuck
	kind string
}

func (d deadBackends) Needs() (Needs, error) {
	needs := Needs{Lists: []Read{{Resource: AnyResource}}, Deletes: Background, Patches: true}
	for _, resource := range []Resource{
		"apiservices.apiregistration.k8s.io", "mutatingwebhookconfigurations." + admissionv1.GroupName, "validatingwebhookconfigurations." + admissionv1.GroupName,
	} {
		needs.Selects = append(needs.Selects, Read{Resource: resource})
	}
	return needs, d.validate()
}

func (d deadBackends) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	if inquiry := newInquiry(pass); d.kind == stuck.APIService && len(inquiry.UnavailableAPIs(ctx))+len(inquiry.Unread) == 0 {
		return func(func(Item, error) bool) {} // which saves a diagnosis, and its list of every kind
	}
	culprits := map[Ref]bool{}
	for cause := range d.findings(ctx, pass).held {
		if cause.Kind == d.kind && cause.Fix.Object.UID != "" {
			culprits[Ref(cause.Fix.Object)] = true
		}
	}
	return selectRefs(ctx, pass, slices.Collect(maps.Keys(culprits)))
}

// remedy returns the problems of this very version of an object, and the webhooks to take out of it.
func (d deadBackends) remedy(ctx context.Context, pass *Pass, item Item) (problems, webhooks, services []string) {
	for cause := range d.findings(ctx, pass).held {
		if cause.Fix.Object.UID == item.ref.UID && cause.Fix.ResourceVersion == item.resourceVersion {
			problems, webhooks = append(problems, cause.Problem), append(webhooks, cause.Fix.Webhook)
			services = append(services, strings.Fields(cause.Fix.Services)...)
		}
	}
	return sortedSet(problems), webhooks, sortedSet(services)
}

func (d deadBackends) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	if problems, _, _ := d.remedy(ctx, pass, item); len(problems) > 0 {
		return Match("%s", strings.Join(problems, "; ")).WithGrade(Proven)
	}
	return Unknown("has changed since the diagnosis")
}

func (d deadBackends) Delete(ctx context.Context, target *Target) error {
	_, dead, services := d.remedy(ctx, target.pass, target.item)
	if err := d.confirmGone(ctx, target.pass, services); err != nil {
		return err
	}
	if slices.Contains(dead, "") {
		return target.Delete(ctx, Delete{Cascade: Background})
	}
	full, err := target.Full(ctx)
	if err != nil || len(dead) == 0 {
		return cmp.Or(err, kubeapi.ErrChanged)
	}
	configuration, err := As[*unstructured.Unstructured](full)
	if err != nil {
		return err
	}
	hooks, _, _ := unstructured.NestedSlice(configuration.Object, "webhooks")
	patch, err := json.Marshal(map[string][]any{"webhooks": slices.DeleteFunc(hooks, func(hook any) bool {
		fields, _ := hook.(map[string]any)
		name, _ := fields["name"].(string)
		return slices.Contains(dead, name)
	})})
	if err != nil {
		return err
	}
	return target.Patch(ctx, patch)
}

// confirmGone looks again after a pause. Nothing records when a Service went, and an upgrade may be replacing it.
func (d deadBackends) confirmGone(ctx context.Context, pass *Pass, services []string) error {
	const pause = 10 * time.Second
	if !kubeapi.Sleep(ctx, min(d.TerminatingFor, pause)) {
		return ctx.Err()
	}
	for _, service := range services {
		namespace, name, _ := strings.Cut(service, "/")
		for _, err := range pass.List(ctx, Read{Resource: Services, Namespace: namespace, Names: Only(name)}) {
			return cmp.Or(err, kubeapi.ErrChanged)
		}
	}
	return nil
}

// leftFinalizers is all three stages of the last step.
type leftFinalizers struct{ *Stuck }

func (l leftFinalizers) Needs() (Needs, error) {
	return Needs{Selects: []Read{{Resource: AnyResource}}, Patches: true, RemovesFinalizers: true}, l.validate()
}

func (l leftFinalizers) Select(ctx context.Context, pass *Pass) iter.Seq2[Item, error] {
	return selectRefs(ctx, pass, slices.Collect(maps.Keys(l.findings(ctx, pass).strip)))
}

func (l leftFinalizers) Judge(ctx context.Context, pass *Pass, item Item) Verdict {
	return Strip{Finalizers: l.findings(ctx, pass).strip[item.ref]}.applies(ctx, pass, item)
}

func (l leftFinalizers) Delete(ctx context.Context, target *Target) error {
	return Strip{Finalizers: l.findings(ctx, target.pass).strip[target.item.ref]}.Delete(ctx, target)
}
