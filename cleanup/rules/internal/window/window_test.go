package window

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func windows(t *testing.T, texts string) (all []Window) {
	for text := range strings.SplitSeq(texts, ";") {
		if text != "" {
			w, err := Parse(text)
			require.NoError(t, err, text)
			all = append(all, w)
		}
	}
	return all
}

// 2026-06-08 is a Monday. Berlin's clocks skip 02:00-03:00 on 2026-03-29, and repeat it on 2026-10-25.
var cases = []struct{ during, notDuring, now, opens string }{
	{"Mon-Fri 19:00-07:00 Europe/Berlin", "", "2026-06-08T16:59", "2026-06-08T17:00"},
	{"Mon-Fri 19:00-07:00 Europe/Berlin", "", "2026-06-08T02:00", "2026-06-08T17:00"},
	{"Mon-Fri 19:00-07:00 Europe/Berlin", "", "2026-06-13T04:59", "now"},
	{"Mon-Fri 19:00-07:00 Europe/Berlin", "", "2026-06-13T05:00", "2026-06-15T17:00"},
	{"mon – FRIDAY  19:00 - 7:00 Europe/Berlin", "", "2026-10-24T12:00", "2026-10-26T18:00"},
	{"02:30-04:00 Europe/Berlin", "", "2026-03-29T00:00", "2026-03-29T01:00"},
	{"02:00-03:00 Europe/Berlin", "", "2026-03-29T00:00", "2026-03-30T00:00"},
	{"02:00-02:30 Europe/Berlin", "", "2026-10-25T00:45", "2026-10-25T01:00"},
	{"Sun America/Havana", "", "2026-03-07T12:00", "2026-03-08T05:00"}, // which skips midnight
	{"Fri-Mon", "", "2026-06-08T23:59", "now"},
	{"Sat, Sun 00:00-24:00 utc", "", "2026-06-08T00:00", "2026-06-13T00:00"},
	{"Mon 22:00-00:00", "", "2026-06-09T00:00", "2026-06-15T22:00"},
	{"Wed;Tue 09:00-10:00 Etc/GMT-1", "", "2026-06-08T00:00", "2026-06-09T08:00"},
	{"", "2026-12-20/2027-01-04", "2026-12-19T23:59", "now"},
	{"", "2026-12-20/2027-01-04", "2026-12-20T00:00", "2027-01-04T00:00"},
	{"", "2026-12-20 / 2027-01-04 08:00 Europe/Berlin", "2026-12-19T23:00", "2027-01-04T07:00"},
	{"", "2026-12-20T18:00+01:00/2027-01-04 08:00 UTC", "2026-12-20T17:00", "2027-01-04T08:00"},
	{"Tue 19:00-07:00", "2026-01-01/2099-01-01;Sat-Sun", "2026-06-08T00:00", "2099-01-06T19:00"},
	{"2026-01-01/2026-02-01", "", "2026-06-08T00:00", "never"},
	{"Sat", "Fri-Sun", "2026-06-08T00:00", "never"},
}

func TestOpens(t *testing.T) {
	const layout = "2006-01-02T15:04"
	for _, c := range cases {
		now, err := time.Parse(layout, c.now)
		require.NoError(t, err)
		schedule := Schedule{NotDuring: windows(t, c.notDuring)}
		if c.during != "" {
			schedule.During = [][]Window{windows(t, c.during)}
		}
		opens := schedule.Opens(now)
		got := opens.UTC().Format(layout)
		if opens.IsZero() {
			got = "never"
		} else if opens.Equal(now) {
			got = "now"
		}
		assert.Equal(t, c.opens, got, c)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		" ":                                  "write days, hours or both",
		"Mo-Fr":                              "neither a day nor a range",
		"Europe/Berlin":                      "neither a day nor a range",
		"Mon,":                               "neither a day nor a range",
		"19:00":                              "not a range of hours",
		"7pm-7am":                            "not a range of hours",
		"24:00-07:00":                        "not a range of hours",
		"07:00-07:00":                        "ends when it starts",
		"19:00-07:00 Berlin":                 "not a time zone",
		"19:00-07:00 Local":                  "not a time zone",
		"19:00-07:00 Mon-Fri":                "not a time zone",
		"Mon 19:00-07:00 UTC Tue":            "write days, hours or both",
		"2026-12-24":                         "two dates",
		"2026-12-24/2026-12-24":              "must end after it starts",
		"2026-02-30/2026-12-24":              "not a real date",
		"2026-01-01T10:00Z/2027-01-01 Japan": "offset of its own",
		strings.Repeat("Mon,", 60):           "longer than 200",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

// FuzzParse holds each window that parses to this: it is closed until Opens says, and open then.
func FuzzParse(f *testing.F) {
	for i, c := range cases {
		f.Add(c.during+c.notDuring, uint32(1_774_700_000+i*1_000_003))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		w, err := Parse(text)
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		opens := Schedule{During: [][]Window{{w}}}.Opens(now)
		if opens.IsZero() {
			require.True(t, !w.until.IsZero() && !now.Before(w.until), "only a stretch that is over never opens")
			return
		}
		inside, _ := w.at(opens)
		require.True(t, inside && !opens.Before(now))
		for at := opens.Add(-time.Second); !at.Before(now) && opens.Sub(at) < 15*day; at = at.Add(-17 * time.Minute) {
			inside, _ = w.at(at)
			require.False(t, inside, at)
		}
	})
}
