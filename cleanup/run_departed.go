package cleanup

import (
	"iter"
	"time"
	"unique"
)

// departed is a tenth the size of a result. A large run has little else than these.
type departed struct {
	name    string
	created int64
	how     unique.Handle[departure]
}

// departure is what many objects that are gone have in common. Its ref has no name and UID.
type departure struct {
	ref                Ref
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
	how := departure{res.ref, res.verdict, res.outcome, res.write.changed, res.write.uncertain, res.bytes, res.owner}
	how.ref.Name, how.ref.UID, how.verdict.reason = "", "", res.reason()
	r.departed[res.ref.UID] = departed{res.ref.Name, res.created.Unix(), unique.Make(how)}
	delete(r.results, res.ref.UID)
}

// all yields every tracked object. The result of one that has departed is only valid until the next.
func (r *recorder) all() iter.Seq[*result] {
	return func(yield func(*result) bool) {
		var res result
		for uid, object := range r.departed {
			how := object.how.Value()
			res = result{ref: how.ref, verdict: how.verdict, outcome: how.outcome, created: time.Unix(object.created, 0).UTC(), bytes: how.bytes, owner: how.owner}
			res.ref.Name, res.ref.UID, res.write.changed, res.write.uncertain = object.name, uid, how.changed, how.uncertain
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
