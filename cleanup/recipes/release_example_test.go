package recipes_test

import (
	"fmt"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/recipes"
)

func ExampleReleases() {
	stale := cleanup.All(cleanup.Name("pr-*"), cleanup.OlderThan(72*time.Hour))
	task := recipes.Releases{IncludeClaims: true}.Pipeline(cleanup.In("previews"), stale)
	permissions, err := task.Permissions()
	if err != nil {
		panic(err)
	}
	for _, rule := range permissions.Namespaces["previews"] {
		fmt.Println(rule.Verbs, rule.Resources)
	}
	// Output:
	// [delete list] [*]
}
