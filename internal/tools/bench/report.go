package main

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// reporting has orphan-scan go first, so that the last column is how many times as long the report takes.
func reporting(ctx context.Context, a arena) error {
	const kinds, teams, configMaps, jobs = 300, 40, 50, 10
	var crds []*apiextensionsv1.CustomResourceDefinition
	for i := range kinds {
		crds = append(crds, testcluster.CRD(fmt.Sprintf("group%d.example.com/v1", i%30), fmt.Sprint("Kind", i)))
	}
	if err := a.install(crds...); err != nil {
		return err
	}
	for team := range teams {
		place := fmt.Sprint("team-", team)
		if err := a.configMaps(ctx, place, configMaps, 2*kiB, map[string]string{"team": place}); err != nil {
			return err
		}
		err := inParallel(ctx, jobs, func(ctx context.Context, i int) error {
			job := testcluster.Job(place, fmt.Sprint("job-", i), batchv1.JobComplete, 48*time.Hour)
			if err := testcluster.Create(ctx, a.client, job); err != nil {
				return err
			}
			return testcluster.Create(ctx, a.client, testcluster.PodOf(job, job.Name, corev1.PodSucceeded, 48*time.Hour))
		})
		if err != nil {
			return err
		}
	}
	r := race{objects: teams * (configMaps + 2*jobs), extraRounds: 3, after: nothing, contenders: []contender{
		{"orphan-scan", "-A", "--min-age", "0", "--check", "all"}, {"kubesweep", "report", "-A", "--min-age", "0", "--owner-key", "team"},
	}}
	if err := a.race(ctx, r); err != nil {
		return err
	}
	// Once it has a match, orphan-scan too looks for keep marks among the dependants.
	for team := range teams {
		orphan := testcluster.Pod(fmt.Sprint("team-", team), "orphan", "", 0)
		orphan.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "gone", UID: "1"}}
		if err := a.client.Create(ctx, orphan); err != nil {
			return err
		}
	}
	return a.race(ctx, r)
}
