package ttl

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// labelTime is RFC 3339 without the colons, which a label cannot hold.
const labelTime = "2006-01-02T150405Z"

// ParseDate reads a date or a time as people type it. Without an offset it is UTC, and a bare
// date is that day's first moment.
func ParseDate(text string) (time.Time, error) {
	if len(text) > maxTextLength {
		return time.Time{}, errTooLong
	}
	// "2026-01-02 15:04 utc" becomes "2026-01-02T15:04Z".
	text = strings.Replace(strings.Join(strings.Fields(strings.ToUpper(text)), " "), "UTC", "Z", 1)
	if !strings.Contains(text, "T") {
		text = strings.Replace(text, " ", "T", 1)
	}
	for _, sign := range []string{"Z", "+", "-"} {
		text = strings.Replace(text, " "+sign, sign, 1)
	}
	layouts := []string{"2006-1-2", labelTime}
	for _, clock := range []string{"2006-1-2T15:04:05", "2006-1-2T15:04"} {
		layouts = append(layouts, clock, clock+"Z07:00", clock+"Z0700", clock+"Z07")
	}
	return parseTime(text, "2026-01-02 or 2026-01-02T15:04:05+01:00", layouts...)
}

// parseTime tries layouts in turn. It refuses what a template or a script writes for "unset".
func parseTime(text, example string, layouts ...string) (time.Time, error) {
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil && !kubeapi.IsSet(at) {
			return time.Time{}, errors.New("a time in or before 1970 looks like one that was never set")
		} else if err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("not a real date in a form such as %s", example)
}
