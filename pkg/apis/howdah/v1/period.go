package v1

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/howdah-pg/howdah/internal/sys/period"
)

// Period is a time in days, hours, minutes and seconds, as in 30d or 1h30m.
// +kubebuilder:validation:Pattern=`^([0-9]{1,9}[dhms]){1,4}$`
type Period string

func (p Period) seconds() int64 { return period.Seconds(string(p)) }

// Or gives a valid period's length, or otherwise if it is empty.
func (p Period) Or(otherwise time.Duration) time.Duration {
	if p == "" {
		return otherwise
	}
	return time.Duration(p.seconds()) * time.Second
}

func (p Period) validate(path *field.Path, least Period) field.ErrorList {
	switch {
	case p == "":
	case !period.Form.MatchString(string(p)):
		return field.ErrorList{field.Invalid(path, p, "should match '"+period.Form.String()+"', as 30d and 1h30m do")}
	case p.seconds() < least.seconds() || p.seconds() > period.MostSeconds:
		return field.ErrorList{field.Invalid(path, p, "must be between "+string(least)+" and 100 years")}
	}
	return nil
}
