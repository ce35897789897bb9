package kubeapi

import "time"

// IsSet tells a real time from the zero time and from 1970, which runtimes write for unset.
func IsSet(at time.Time) bool { return at.UTC().Year() > 1970 }
