package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesweep/kubesweep/cleanup"
)

// missingRightsError is a cleanup.PermissionError that is no refusal, since the run may have written.
type missingRightsError string

func (m missingRightsError) Error() string { return string(m) }

func namesRights(err error) bool {
	return errors.As(err, new(missingRightsError)) || errors.As(err, new(*cleanup.PermissionError))
}

// reviewedTask says which rights it lacks, once the server has denied it one.
type reviewedTask struct {
	cleanup.Task
	permissions func() (cleanup.Permissions, error)
}

func (r reviewedTask) Run(ctx context.Context, cluster *cleanup.Cluster) (*cleanup.Report, error) {
	report, _ := r.Task.Run(ctx, cluster)
	report.Errors = r.explain(ctx, cluster, report.Errors)
	return report, report.Err()
}

func (r reviewedTask) Plan(ctx context.Context, cluster *cleanup.Cluster) (*cleanup.Report, error) {
	report, _ := r.Task.Plan(ctx, cluster)
	report.Errors = r.explain(ctx, cluster, report.Errors)
	return report, report.Err()
}

// explain adds nothing if the review fails too: the errors tell of the denial already.
func (r reviewedTask) explain(ctx context.Context, cluster *cleanup.Cluster, errs []error) []error {
	if !slices.ContainsFunc(errs, apierrors.IsForbidden) || slices.ContainsFunc(errs, namesRights) {
		return errs
	}
	permissions, err := r.permissions()
	if err == nil {
		err = permissions.Review(ctx, cluster)
	}
	if lacks, ok := errors.AsType[*cleanup.PermissionError](err); ok {
		return append(errs, missingRightsError(strings.TrimPrefix(lacks.Error(), cleanup.ErrRefused.Error()+": ")))
	}
	return errs
}
