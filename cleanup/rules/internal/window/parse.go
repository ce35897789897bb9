package window

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/kubesweep/kubesweep/ttl"
)

const maxLength = 200

var (
	errForm = errors.New(`write days, hours or both, as in "Mon-Fri 19:00-07:00 Europe/Berlin", or two dates, as in "2026-12-20/2027-01-04"`)

	dash        = regexp.MustCompile(` ?[-–—] ?`)
	comma       = regexp.MustCompile(` ?, ?`)
	startsDated = regexp.MustCompile(`^\d{4}-`)
	namedZone   = regexp.MustCompile(` [A-Za-z]{2}[\w/+-]*$`)
)

// Parse reads "[DAYS] [HH:MM-HH:MM] [ZONE]" or "FROM/UNTIL [ZONE]". Without a zone, times are in UTC.
func Parse(text string) (Window, error) {
	if len(text) > maxLength {
		return Window{}, fmt.Errorf("it is longer than %d characters", maxLength)
	}
	if text = strings.Join(strings.Fields(text), " "); startsDated.MatchString(text) {
		return parseDates(text)
	}
	return parseWeekly(strings.Fields(comma.ReplaceAllString(dash.ReplaceAllString(text, "-"), ",")))
}

func parseWeekly(words []string) (w Window, err error) {
	isHours := func(word string) bool { return word[0] >= '0' && word[0] <= '9' }
	if len(words) == 0 {
		return w, errForm
	}
	w = Window{days: [7]bool{true, true, true, true, true, true, true}, end: day, zone: time.UTC}
	if !isHours(words[0]) {
		w.days, err = parseDays(words[0])
		words = words[1:]
	}
	if err == nil && len(words) > 0 && isHours(words[0]) {
		w.start, w.end, err = parseHours(words[0])
		words = words[1:]
	}
	switch {
	case err != nil || len(words) == 0:
	case len(words) == 1:
		w.zone, err = parseZone(words[0])
	default:
		err = errForm
	}
	return w, err
}

func parseDays(text string) (days [7]bool, _ error) {
	for span := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%q is neither a day nor a range such as Mon-Fri: %w", span, errForm)
		}
		for days[last] = true; first != last; first = (first + 1) % 7 {
			days[first] = true
		}
	}
	return days, nil
}

// weekday takes an English name, or at least three letters of it. It is negative for anything else.
func weekday(word string) time.Weekday {
	for d := range time.Weekday(7) {
		if len(word) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), strings.ToLower(word)) {
			return d
		}
	}
	return -1
}

func parseHours(text string) (start, end time.Duration, err error) {
	shown := func(clock string) time.Duration {
		at, invalid := time.Parse("15:04", clock)
		if invalid != nil {
			err = fmt.Errorf("%q is not a range of hours such as 19:00-07:00", text)
		}
		return time.Duration(at.Hour()*60+at.Minute()) * time.Minute
	}
	from, to, _ := strings.Cut(text, "-")
	if start, end = shown(from), day; to != "24:00" {
		end = shown(to)
	}
	if err == nil && start == end {
		err = errors.New("it ends when it starts: write 00:00-24:00 for a whole day")
	}
	return start, end, err
}

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" { // a file must mean the same on each machine
		return nil, fmt.Errorf("%q is not a time zone such as Europe/Berlin", name)
	}
	return zone, nil
}

func parseDates(text string) (w Window, err error) {
	w.zone = time.UTC
	if name := namedZone.FindString(text); name != "" {
		if w.zone, err = parseZone(name[1:]); err != nil {
			return w, err
		}
		text = strings.TrimSuffix(text, name)
	}
	from, until, found := strings.Cut(text, "/")
	if !found {
		return w, errForm
	}
	if w.from, err = parseDate(from, w.zone); err != nil {
		return w, err
	}
	if w.until, err = parseDate(until, w.zone); err == nil && !w.until.After(w.from) {
		err = errors.New("it must end after it starts, and a date stands for the start of its day")
	}
	return w, err
}

func parseDate(text string, zone *time.Location) (time.Time, error) {
	at, err := ttl.ParseDate(text)
	switch {
	case err != nil:
		return at, fmt.Errorf("%q: %w", text, err)
	case zone == time.UTC:
		return at, nil
	case at.Location() != time.UTC || strings.ContainsAny(text, "ZzUu"):
		return at, fmt.Errorf("%q has an offset of its own: leave out that or %s", text, zone)
	}
	return time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), 0, zone), nil
}
