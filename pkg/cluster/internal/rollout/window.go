package rollout

import (
	"cmp"
	"slices"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// NextWindow gives now if a window is open or there are none, and otherwise when the next opens.
func NextWindow(windows []v1.MaintenanceWindow, now time.Time) time.Time {
	var next time.Time
	for _, window := range windows {
		for _, opens := range openingsAround(window, now) {
			closes := opens.Add(window.Duration.Duration)
			if !opens.After(now) && closes.After(now) {
				return now
			}
			if opens.After(now) && (next.IsZero() || opens.Before(next)) {
				next = opens
			}
		}
	}
	return cmp.Or(next, now)
}

// openingsAround lists when a valid window opens, from a week before now to a week after.
func openingsAround(window v1.MaintenanceWindow, now time.Time) (openings []time.Time) {
	zone, _ := time.LoadLocation(window.TimeZone)
	clock, _ := time.Parse("15:04", window.Start)
	today := now.In(zone)
	for offset := -7; offset <= 7; offset++ {
		opens := time.Date(today.Year(), today.Month(), today.Day()+offset, clock.Hour(), clock.Minute(), 0, 0, zone)
		if len(window.Days) == 0 || slices.Contains(window.Days, v1.Weekday(opens.Format("Mon"))) {
			openings = append(openings, opens)
		}
	}
	return openings
}
