package kubeapi

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// IsSet tells a real time from the zero time and from 1970, which runtimes write for unset.
func IsSet(at time.Time) bool { return at.UTC().Year() > 1970 }

// LabelTime is RFC 3339 without the colons, which a label cannot hold.
const LabelTime = "2006-01-02T150405Z"

// ParseTime reads a date or a time as people type it. Without an offset it is UTC, and a bare
// date is that day's first moment.
func ParseTime(text string) (time.Time, error) {
	const longest = 256
	if len(text) > longest {
		return time.Time{}, fmt.Errorf("longer than %d bytes", longest)
	}
	// "2026-01-02 15:04 utc" becomes "2026-01-02T15:04Z".
	text = strings.Replace(strings.Join(strings.Fields(strings.ToUpper(text)), " "), "UTC", "Z", 1)
	if !strings.Contains(text, "T") {
		text = strings.Replace(text, " ", "T", 1)
	}
	for _, sign := range []string{" Z", " +", " -"} {
		text = strings.Replace(text, sign, sign[1:], 1)
	}
	return ParseAs(text, "2026-01-02 or 2026-01-02T15:04:05+01:00", "2006-1-2", LabelTime,
		"2006-1-2T15:04:05", "2006-1-2T15:04:05Z07:00", "2006-1-2T15:04:05Z0700", "2006-1-2T15:04:05Z07",
		"2006-1-2T15:04", "2006-1-2T15:04Z07:00", "2006-1-2T15:04Z0700", "2006-1-2T15:04Z07")
}

// ParseAs tries layouts in turn. It refuses what a template or a script writes for "unset".
func ParseAs(text, example string, layouts ...string) (time.Time, error) {
	for _, layout := range layouts {
		if at, err := time.Parse(layout, text); err == nil && !IsSet(at) {
			return time.Time{}, errors.New("a time in or before 1970 looks like one that was never set")
		} else if err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("not a real date in a form such as %s", example)
}

// ParseEnd is [ParseTime] for the end of a period, which includes the day of a bare date.
func ParseEnd(text string) (time.Time, error) {
	at, err := ParseTime(text)
	if _, hasClock := time.Parse("2006-1-2", strings.TrimSpace(text)); hasClock == nil && err == nil {
		at = at.AddDate(0, 0, 1)
	}
	return at, err
}
