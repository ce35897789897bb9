package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/orphans"
	"github.com/kubesweep/kubesweep/registry"
	"github.com/kubesweep/kubesweep/ttl"
)

type scene struct {
	title string
	play  func(context.Context, stage) error
}

func scenes() []scene {
	return []scene{
		{"Finished work goes; a Job that is still retrying stays", finishedWork},
		{"A teardown in waves says what holds it up", teardown},
		{"TTL labels and annotations, ours and other tools'", expired},
		{"Orphans, judged by evidence", orphaned},
		{"A mistaken sweep, and its undoing", mistake},
		{"Where a private registry keeps an image", privateRegistry},
	}
}

var inBackground = cleanup.Delete{Cascade: cleanup.Background}

func finishedWork(ctx context.Context, s stage) error {
	if err := s.litterJobs(ctx, "ci"); err != nil {
		return err
	}
	return s.planAndClean(ctx, cleanup.Pipeline{
		Scope:    cleanup.In("ci"),
		Selector: cleanup.Union(cleanup.Query{Resource: cleanup.Pods, Fields: "status.phase=Failed"}, cleanup.Query{Resource: cleanup.Jobs}),
		Predicate: cleanup.ByResource{
			cleanup.Jobs: ttl.Finished{Succeeded: 8 * time.Hour, Failed: 24 * time.Hour},
			cleanup.Pods: ttl.Finished{Failed: 8 * time.Hour, Evicted: 8 * time.Hour},
		},
		Deleter: inBackground,
		Preview: true,
	})
}

func teardown(ctx context.Context, s stage) error {
	database, err := s.litterTenant(ctx, "tenant-a")
	if err != nil {
		return err
	}
	var waves cleanup.Sequence
	for _, tier := range []string{"app", "module"} {
		waves.Steps = append(waves.Steps, cleanup.Step{Name: tier + "s", Timeout: 4 * time.Second, Pipeline: cleanup.Pipeline{
			Scope: cleanup.In("tenant-a"), Selector: cleanup.Query{Resource: "hr", Labels: "tier=" + tier}, Predicate: cleanup.Everything(), Deleter: inBackground,
		}})
	}

	report, err := waves.Run(ctx, s.cluster)
	if !errors.Is(err, cleanup.ErrStillTerminating) {
		return errors.Join(errors.New("the first wave should have got stuck"), err)
	}
	if err := show("With a finalizer that does not go", report); err != nil {
		return err
	}
	fmt.Println(report.Err())

	if err := s.client.Patch(ctx, database, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))); err != nil {
		return err
	}
	report, err = waves.Run(ctx, s.cluster)
	return errors.Join(err, show("Run again, once its controller has let go", report))
}

func expired(ctx context.Context, s stage) error {
	if err := s.litterTTLs(ctx, "previews"); err != nil {
		return err
	}
	return s.clean(ctx, cleanup.Pipeline{
		Scope:     cleanup.In("previews"),
		Selector:  cleanup.Kinds{Resources: []cleanup.Resource{cleanup.AnyResource}},
		Predicate: ttl.Marks{Dialects: []ttl.Dialect{ttl.Kubesweep, ttl.Kyverno}},
		Deleter:   inBackground,
	})
}

func orphaned(ctx context.Context, s stage) error {
	if err := errors.Join(s.litterSettings(ctx, "shop"), s.litterLonghorn(ctx)); err != nil {
		return err
	}
	err := s.clean(ctx, cleanup.Pipeline{
		Scope: cleanup.In("shop"), Selector: cleanup.Query{Resource: cleanup.ConfigMaps}, Predicate: orphans.Unreferenced{MinGrade: cleanup.Unreferenced}, Deleter: inBackground,
	})
	if err != nil {
		return err
	}
	return s.clean(ctx, orphans.LonghornNodes(cleanup.In("longhorn-system"), 0))
}

func mistake(ctx context.Context, s stage) (err error) {
	folder, err := os.MkdirTemp("/tmp", "kubesweep-demo-") // the controller manager deletes a hostPath volume only there
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	backups, file := backup.Dir(filepath.Join(folder, "backups")), filepath.Join(folder, "volume", "ledger.txt")
	claim, err := s.litterLedger(ctx, "payments", file)
	if err != nil {
		return err
	}
	saving := &backup.Backup{Store: backups}
	err = s.clean(ctx, saving.Wrap(cleanup.Pipeline{
		Scope: cleanup.In("payments"), Selector: cleanup.Query{Resource: cleanup.PersistentVolumeClaims}, Predicate: cleanup.Everything(),
		Deleter: inBackground, Wait: time.Minute,
	}))
	if _, closeErr := saving.Close(); err != nil || closeErr != nil {
		return errors.Join(err, closeErr)
	}
	report, err := backup.Restore{From: backups}.Run(ctx, s.config)
	if err := errors.Join(err, show("Restored from the backup", report), s.client.Get(ctx, client.ObjectKeyFromObject(claim), claim)); err != nil {
		return err
	}
	text, err := os.ReadFile(file)
	fmt.Printf("\nThe claim is %s to volume %s, where ledger.txt still says: %s\n", claim.Status.Phase, claim.Spec.VolumeName, text)
	return err
}

func privateRegistry(context.Context, stage) error {
	const image = "busybox:1.37"
	fmt.Printf("\n%s, in each layout:\n", image)
	for _, layout := range []registry.Layout{registry.Replace, registry.KeepHost, registry.Rancher} {
		resolved, err := registry.Private{Address: "registry.example", Layout: layout}.Resolve(image)
		if err != nil {
			return err
		}
		fmt.Printf("%-10s %s\n", layout, resolved)
	}
	return nil
}
