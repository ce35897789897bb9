package cleanup

import (
	"iter"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/types"
)

// departed is a tenth the size of a result. A large run has little else than these.
type departed struct {
	// id is its UID and then its name.
	id      string
	created int64
	how     unique.Handle[departure]
}

// departure is what many objects that are gone have in common. Its ref has no name and UID.
type departure struct {
	ref                Ref
	uidLength          int
	verdict            Verdict
	outcome            Outcome
	changed, uncertain bool
	bytes              int64
	owner              string
}

// retire shrinks the result of an object that is gone, unless there is more to say of it.
func (r *recorder) retire(res *result) {
	isPlain := res.action == callDeleter && res.goesWith == "" && res.stays == "" && !res.spared && len(res.write.retained) == 0 && res.partsReport() == nil
	if (res.outcome != Deleted && res.outcome != AlreadyGone) || !isPlain || r.results[res.ref.UID] != res {
		return
	}
	how := departure{res.ref, len(res.ref.UID), res.verdict, res.outcome, res.write.changed, res.write.uncertain, res.bytes, res.owner}
	how.ref.Name, how.ref.UID, how.verdict.reason = "", "", res.reason()
	r.departed = append(r.departed, departed{string(res.ref.UID) + res.ref.Name, res.created.Unix(), unique.Make(how)})
	r.gone.Insert(res.ref.UID)
	delete(r.results, res.ref.UID)
}

// all yields every tracked object. The result of one that has departed is only valid until the next.
func (r *recorder) all() iter.Seq[*result] {
	return func(yield func(*result) bool) {
		var res result
		for _, object := range r.departed {
			how := object.how.Value()
			res = result{ref: how.ref, verdict: how.verdict, outcome: how.outcome, created: time.Unix(object.created, 0).UTC(), bytes: how.bytes, owner: how.owner}
			res.ref.UID, res.ref.Name = types.UID(object.id[:how.uidLength]), object.id[how.uidLength:]
			res.write.changed, res.write.uncertain = how.changed, how.uncertain
			if !yield(&res) {
				return
			}
		}
		for _, res := range r.results {
			if !yield(res) {
				return
			}
		}
	}
}
