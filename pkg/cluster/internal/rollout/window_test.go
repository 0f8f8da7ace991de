package rollout

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestWindowsKnowDaysZonesAndMidnight(t *testing.T) {
	fridayNoon := time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		day         v1.Weekday
		start, zone string
		duration    time.Duration
		want        string
	}{
		{"Thu", "23:00", "", 14 * time.Hour, "2026-12-25T12:00:00Z"},
		{"Mon", "2:30", "Europe/Berlin", time.Hour, "2026-12-28T01:30:00Z"},
		{"Fri", "11:00", "", time.Hour, "2027-01-01T11:00:00Z"},
	} {
		windows := []v1.MaintenanceWindow{{
			Days:     []v1.Weekday{test.day},
			Start:    test.start,
			Duration: metav1.Duration{Duration: test.duration},
			TimeZone: test.zone,
		}}
		if got := NextWindow(windows, fridayNoon).UTC().Format(time.RFC3339); got != test.want {
			t.Errorf("%+v opens at %s, want %s", windows[0], got, test.want)
		}
	}
}
