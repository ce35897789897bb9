package cleanup

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Limit bounds how many objects a run may write. The zero Limit is no bound.
type Limit struct {
	objects int
	set     bool
}

// AtMost is a limit of n objects, not counting their dependants. AtMost(0) allows none.
func AtMost(n int) Limit { return Limit{objects: n, set: true} }

func (l Limit) check(objects int) error {
	if l.set && objects > l.objects {
		return fmt.Errorf("%s would be deleted or changed, and the limit is %d", phrase.Count(objects, "object"), l.objects)
	}
	return nil
}

func (l Limit) validate() error {
	if l.objects < 0 {
		return fmt.Errorf("the limit %d is negative", l.objects)
	}
	return nil
}

// allowance holds several clusters to one limit, also for the objects that appear after their plans.
type allowance struct {
	limit Limit
	mu    sync.Mutex
	spent sets.Set[string]
}

// spend counts an object once. A nil allowance has no end.
func (a *allowance) spend(cluster string, uid types.UID) error {
	if a == nil || !a.limit.set {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	object := cluster + "/" + string(uid)
	if !a.spent.Has(object) && len(a.spent) >= a.limit.objects {
		return fmt.Errorf("more objects match than were planned, and the limit is %d", a.limit.objects)
	}
	a.spent.Insert(object)
	return nil
}
