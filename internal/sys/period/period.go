// Package period reads the lengths of time and the schedules that users write.
package period

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Form is that of a length in days, hours, minutes and seconds, as in 30d or 1h30m.
var Form = regexp.MustCompile(`^([0-9]{1,9}[dhms]){1,4}$`)

var part = regexp.MustCompile(`([0-9]+)([dhms])`)

// MostSeconds is a hundred years.
const MostSeconds = 36600 * 24 * 60 * 60

// Seconds gives the length of a text that has the Form.
func Seconds(text string) (total int64) {
	for _, part := range part.FindAllStringSubmatch(text, -1) {
		count, _ := strconv.ParseInt(part[1], 10, 64)
		total += count * map[string]int64{"d": 86400, "h": 3600, "m": 60, "s": 1}[part[2]]
	}
	return total
}

// Cron has five fields or is a word such as @daily. It is in UTC, unless it begins with CRON_TZ=Zone.
type Cron string

func (c Cron) parse() (cron.Schedule, error) {
	// The library panics at a time zone with nothing after it.
	text := strings.Join(strings.Fields(string(c)), " ")
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return nil, errors.New("it has only a time zone")
	}
	return cron.ParseStandard(text)
}

// Check says what is wrong with a schedule, in words that can follow its field's name.
func (c Cron) Check() error {
	if _, err := c.parse(); err != nil {
		return fmt.Errorf(`must be a schedule such as "0 3 * * *" or @daily: %w`, err)
	}
	if c.Next(time.Unix(0, 0)).IsZero() {
		return errors.New("names a time that never comes")
	}
	return nil
}

// Next gives a valid schedule's first time after another.
func (c Cron) Next(after time.Time) time.Time {
	schedule, err := c.parse()
	if err != nil {
		return time.Time{}
	}
	return schedule.Next(after.UTC())
}

// ParseTime reads a time with its zone, in RFC 3339 or as PostgreSQL prints it. It gives zero if it cannot.
func ParseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700"} {
		if at, err := time.Parse(layout, strings.Replace(strings.TrimSpace(text), " ", "T", 1)); err == nil {
			return at.UTC()
		}
	}
	return time.Time{}
}
