package cleanup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAQuickTestFailsExactlyWhatItsPredicateSkips(t *testing.T) {
	predicates := []Predicate{Name("web", "*-db")}
	for _, selector := range []string{"tier=web", "tier!=web", "tier", "!tier", "tier in (web,)", "tier notin (db)", "tier=", "!app,tier", "rank>1"} {
		predicates = append(predicates, Labels(selector))
	}
	for _, glob := range []string{"web", "web*", "*-db", "w?b-*b", "[a-w]eb", `we\b`, "*"} {
		predicates = append(predicates, Name(glob))
	}
	for i, predicate := range predicates {
		tests := quickTests(predicate)
		require.Len(t, tests, 1)
		for _, name := range []string{"web", "web-db", "db"} {
			for _, labels := range []map[string]string{nil, {"tier": "web"}, {"tier": ""}, {"tier": "db", "app": "shop", "rank": "2"}} {
				at := glanceAt(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
				assert.Equal(t, predicate.Judge(t.Context(), nil, Item{object: at.object}).IsKeep(), tests[0].fails(&at), "predicate %d, %s %v", i, name, labels)
			}
		}
	}
}
