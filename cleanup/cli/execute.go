package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"k8s.io/client-go/discovery"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/apistatus"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// destination is one cluster of a run, or why it cannot be used.
type destination struct {
	config   *rest.Config
	cluster  *cleanup.Cluster
	origins  []cleanup.Origin
	warnings []string
	err      error
}

// execute runs a task on each cluster that answers. Bad usage, on any, keeps it from all.
func (p Program) execute(ctx context.Context, flags *commonFlags, task cleanup.Task, watcher *watcher) *cleanup.Report {
	names := flags.contextNames()
	destinations := make([]destination, len(names))
	var connecting sync.WaitGroup
	var checking sync.Mutex
	for i, name := range names {
		connecting.Go(func() { destinations[i] = p.connect(ctx, flags, name, &checking) })
	}
	connecting.Wait()

	reviewed := reviewedTask{task, func() (cleanup.Permissions, error) { return p.permissions(flags, task) }}
	fleet := cleanup.Fleet{Clusters: map[string]*cleanup.Cluster{}, Together: true}
	var warnings []string
	var errs []error
	for i, to := range destinations {
		prefix := clusterPrefix(names[i], len(names))
		for _, warning := range to.warnings {
			warnings = append(warnings, prefix+warning)
		}
		if to.err == nil {
			fleet.Clusters[names[i]] = to.cluster
			continue
		}
		parts := partsOf(to.err)
		if to.cluster != nil {
			parts = reviewed.explain(ctx, to.cluster, parts)
		}
		for _, err := range parts {
			errs = append(errs, fmt.Errorf("%s%w", prefix, err))
		}
	}

	defer watcher.showProgress()()
	report := new(cleanup.Report) // it has the errors, one by one
	switch _, badUsage := errors.AsType[usageError](errors.Join(errs...)); {
	case badUsage || len(fleet.Clusters) == 0:
	case len(names) > 1 && flags.dryRun == dryRunClient:
		report, _ = fleet.Plan(ctx, reviewed)
	case len(names) > 1:
		report, _ = fleet.Run(ctx, reviewed)
	case flags.dryRun == dryRunClient:
		report, _ = reviewed.Plan(ctx, destinations[0].cluster)
	default:
		report, _ = reviewed.Run(ctx, destinations[0].cluster)
	}
	for i, err := range report.Errors {
		if down, ok := errors.AsType[*kubeapi.GroupError](err); ok {
			report.Errors[i] = fmt.Errorf("%w (to do without it: --ignore-api-group %s)", err, down.Group)
		}
	}
	report.Errors, report.Warnings = slices.Concat(errs, report.Errors), slices.Concat(warnings, report.Warnings)
	for _, to := range destinations {
		report.Clusters = append(report.Clusters, to.origins...)
	}
	report.DryRun = flags.dryRun != dryRunOff
	return report
}

// clusterPrefix starts an error or a warning, if there are several clusters.
func clusterPrefix(name string, clusters int) string {
	if clusters == 1 {
		return ""
	}
	return fmt.Sprintf("cluster %q: ", name)
}

func (p Program) connect(ctx context.Context, flags *commonFlags, contextName string, checking *sync.Mutex) (to destination) {
	config, client, err := flags.open(ctx, contextName)
	if err != nil {
		return destination{err: err}
	}
	config.QPS, config.UserAgent = flags.qps, "kubesweep/"+p.objectName()
	connect := cleanup.Connect
	to.config = config
	if flags.gentle {
		connect = cleanup.ConnectGently
	}
	if to.cluster, to.err = connect(config); to.err != nil {
		return to
	}
	if !flags.allNamespaces {
		to.warnings = missingNamespaces(ctx, client, flags.namespaces)
	}
	if p.Serve { // it checks whenever it loads its files
		return to
	}
	if p.Check != nil {
		checking.Lock()
		defer checking.Unlock()
		if err := p.Check(ctx, config, to.cluster); err != nil {
			to.err = usageError{err}
			return to
		}
	}
	to.origins, to.err = flags.review.identify(ctx, flags, to.cluster)
	return to
}

// missingNamespaces catches a typo, to which a list request would answer with no objects. An
// identity that may not look gets no warning.
func missingNamespaces(ctx context.Context, client *discovery.DiscoveryClient, namespaces []string) (warnings []string) {
	for _, name := range namespaces {
		if apistatus.IsAbsent(client.RESTClient().Get().AbsPath("/api/v1/namespaces", name).MaxRetries(0).Do(ctx).Error(), name) {
			warnings = append(warnings, fmt.Sprintf("namespace %q does not exist", name))
		}
	}
	return warnings
}
