package ttl

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var goodDates = map[string]string{
	"2026-01-02": "2026-01-02T00:00:00Z", " 2026-1-2 ": "2026-01-02T00:00:00Z", "2026-01-02T150405Z": "2026-01-02T15:04:05Z",
	"2026-01-02t15:04:05z": "2026-01-02T15:04:05Z", "2026-01-02  15:04": "2026-01-02T15:04:00Z", "2026-01-02 15:04 utc": "2026-01-02T15:04:00Z",
	"2026-01-02T15:04:05.5+05:30": "2026-01-02T09:34:05.5Z", "2026-01-02 15:04:05 -0800": "2026-01-02T23:04:05Z", "2026-01-02T15:04 -08": "2026-01-02T23:04:00Z",
}

var badDates = []string{"", "tomorrow", "2026", "20260102", "1767366245", "01/02/2026", "26-01-02", "2026-02-30", "2026-01-02T24:00", "2026-01-02 15:04 PST", "2026-01-02 3:04 PM", "1970-01-01", "0001-01-01T00:00:00Z"}

func TestParseDate(t *testing.T) {
	for text, want := range goodDates {
		got, err := ParseDate(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
	}
	for _, text := range badDates {
		_, err := ParseDate(text)
		assert.Error(t, err, text)
	}
}

func TestParseDateReadsEveryInstantInEveryZone(t *testing.T) {
	layouts := rapid.SampledFrom([]string{time.RFC3339, " 2006-01-02 15:04:05 -0700 ", "2006-1-2T15:04:05 Z07:00"})
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", 60*rapid.IntRange(-12*60, 14*60).Draw(t, "offset"))
		want := time.Unix(rapid.Int64Range(4e7, 25e10).Draw(t, "seconds"), 0)
		got, err := ParseDate(strings.ToLower(want.In(zone).Format(layouts.Draw(t, "layout"))))
		require.NoError(t, err)
		require.True(t, got.Equal(want), "%s is not %s", got, want)
	})
}

// FuzzMarks holds every dialect's parsers to what the standard library makes of the same text.
func FuzzMarks(f *testing.F) {
	for text := range goodDates {
		f.Add(text)
	}
	for _, text := range append([]string{"1d12h", "3days", "0s", "forever", "200000d"}, badDates...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		instant, _ := time.Parse(time.RFC3339, text)
		period, _ := time.ParseDuration(text)
		for _, g := range grammars {
			for _, syntax := range g.expiries {
				if got, err := syntax.parse(text); err == nil && !got.forever {
					require.GreaterOrEqual(t, got.period, max(period, 0), syntax.key)
					require.False(t, got.until.Before(instant), syntax.key)
					require.True(t, got.until.IsZero() || got.until.UTC().Year() > 1970, syntax.key)
				}
			}
		}
	})
}
