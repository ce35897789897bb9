package backup_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// A backup must find what a deletion takes along, so the Role grows.
func ExampleBackup_Wrap() {
	saving := &backup.Backup{Store: backup.Dir("backups")}
	task := cleanup.Pipeline{
		Scope: cleanup.In("shop"), Selector: cleanup.Query{Resource: cleanup.ConfigMaps},
		Predicate: cleanup.Labels("use=scratch"), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}.Wrap(saving.Wrap)

	permissions, err := task.Permissions()
	if err != nil {
		panic(err)
	}
	for _, rule := range permissions.Namespaces["shop"] {
		fmt.Println(rule.Verbs, rule.Resources)
	}
	// Output:
	// [delete] [configmaps]
	// [list] [*]
}

func ExampleRestore() {
	ctx := context.Background()
	config, folder, stop := clusterWithSettings(ctx)
	defer stop()

	saving := &backup.Backup{Store: backup.Dir(folder)}
	mistake := cleanup.Pipeline{
		Scope: cleanup.In("default"), Selector: cleanup.Query{Resource: cleanup.ConfigMaps},
		Predicate: cleanup.Name("settings"), Deleter: cleanup.Delete{Cascade: cleanup.Background},
	}.Wrap(saving.Wrap)
	fmt.Println(must(mistake.Run(ctx, must(cleanup.Connect(config)))).Entries[0])
	run := must(saving.Close())

	undo := backup.Restore{From: backup.Dir(folder), RunName: run}
	entry := must(undo.Run(ctx, config)).Entries[0]
	fmt.Println(entry.Outcome, entry.Ref)
	// Output:
	// deleted ConfigMap default/settings: name matches settings
	// restored ConfigMap default/settings
}

// clusterWithSettings starts an API server that has one ConfigMap, and makes a folder for its backups.
func clusterWithSettings(ctx context.Context) (config *rest.Config, folder string, stop func()) {
	server := must(testcluster.Start(ctx, testcluster.Options{}))
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
	must(kubernetes.NewForConfigOrDie(server.Config).CoreV1().ConfigMaps("default").Create(ctx, settings, metav1.CreateOptions{}))
	folder = must(os.MkdirTemp("", "backups"))
	return server.Config, folder, func() {
		if err := errors.Join(server.Stop(), os.RemoveAll(folder)); err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
