// Package window reads time windows, such as "Mon-Fri 19:00-07:00 Europe/Berlin", and says when they open.
package window

import (
	"slices"
	"time"
)

const day = 24 * time.Hour

// Window is a stretch of time, or one that recurs each week. It has its start, and not its end.
type Window struct {
	// from and until are set if it does not recur.
	from, until time.Time

	// days are those on which it starts, by [time.Weekday]. start and end are what the zone's clocks show.
	days       [7]bool
	start, end time.Duration
	zone       *time.Location
}

// at reports whether a time is in the window, and until when that surely holds: zero if for ever.
func (w Window) at(t time.Time) (inside bool, until time.Time) {
	switch {
	case w.from.IsZero():
	case t.Before(w.from):
		return false, w.from
	case t.Before(w.until):
		return true, w.until
	default:
		return false, time.Time{}
	}
	t = t.In(w.zone)
	hour, minute, second := t.Clock()
	shown := time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
	today, yesterday := w.days[t.Weekday()], w.days[(t.Weekday()+6)%7]
	if inside = today && shown >= w.start && shown < w.end; w.end < w.start {
		inside = (today && shown >= w.start) || (yesterday && shown < w.end)
	}
	next := day
	for _, edge := range []time.Duration{w.start, w.end} {
		if edge > shown {
			next = min(next, edge)
		}
	}
	until = t.Add(next - shown)
	if _, clocksChange := t.ZoneBounds(); clocksChange.After(t) && clocksChange.Before(until) {
		until = clocksChange
	}
	return inside, until
}

// Schedule is open while each list of During has a window that is, and none of NotDuring is.
type Schedule struct {
	During    [][]Window
	NotDuring []Window
}

// Opens returns now if the schedule is open, and otherwise when it next is: zero for never.
func (s Schedule) Opens(now time.Time) time.Time {
	// A step passes a window's edge or a midnight, so these cover weeks of even the busiest schedule.
	const maxSteps = 5000
	for range maxSteps {
		next := s.closedUntil(now)
		if next.IsZero() || next.Equal(now) {
			return next
		}
		now = next.UTC()
	}
	return time.Time{}
}

// closedUntil returns a time before which the schedule does not open, which is now if it is open.
func (s Schedule) closedUntil(now time.Time) time.Time {
	ends := []time.Time{now}
	for _, w := range s.NotDuring {
		if inside, until := w.at(now); inside {
			ends = append(ends, until)
		}
	}
	for _, windows := range s.During {
		var starts []time.Time
		for _, w := range windows {
			if inside, until := w.at(now); inside {
				starts = append(starts, now)
			} else if !until.IsZero() {
				starts = append(starts, until)
			}
		}
		if starts == nil {
			return time.Time{}
		}
		ends = append(ends, slices.MinFunc(starts, time.Time.Compare))
	}
	return slices.MaxFunc(ends, time.Time.Compare)
}
