package ttl

import (
	"time"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// ParseDate reads a date or a time as people type it. Without an offset it is UTC, and a bare
// date is that day's first moment.
func ParseDate(text string) (time.Time, error) { return kubeapi.ParseTime(text) }
