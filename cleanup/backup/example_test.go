package backup_test

import (
	"fmt"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/backup"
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
