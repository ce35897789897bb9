package command

import (
	"cmp"

	"github.com/kubesweep/kubesweep/cleanup"
)

// byRank puts the doubtful last, and among them likely litter first.
func byRank(a, b cleanup.Entry) int {
	doubt := map[cleanup.Grade]int{cleanup.Doubtful: 1}
	return cmp.Or(doubt[a.Grade]-doubt[b.Grade], a.Rank.Compare(b.Rank))
}

// showRank prepares an entry for the table, which lists what is not just doubtful, and counts the
// rest by namespace and reader. So likely litter and claims get a row each, and all that is plainly
// a running product's own gets one row for its namespace.
func showRank(entry *cleanup.Entry) {
	switch {
	case entry.Rank == cleanup.Unlikely:
		entry.Reader = "(a running product's own)"
	case entry.Rank == cleanup.Likely, entry.Rank == cleanup.Possible && entry.Kind == "PersistentVolumeClaim":
		entry.Grade += cleanup.Grade(", " + entry.Rank)
	}
}
