package v1

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Sizes in this file are floats, since a parameter can be far larger than any integer.
const (
	kilobyte = 1 << 10
	megabyte = 1 << 20
	block    = 8 << 10
	// processReserve is the least that the supervisor and PostgreSQL's own processes need.
	processReserve = 32 * megabyte
	// stockSharedBuffers is PostgreSQL's own default.
	stockSharedBuffers = 128 * megabyte
)

// sizeParameter is a parameter that takes memory, with the unit of a bare number.
type sizeParameter struct {
	name string
	unit float64
}

var (
	sharedBuffers = sizeParameter{"shared_buffers", block}
	// otherSharedMemory is also allocated when PostgreSQL starts.
	otherSharedMemory = []sizeParameter{{"wal_buffers", block}, {"min_dynamic_shared_memory", megabyte}}
	// sessionMemory is what a single process may take.
	sessionMemory = []sizeParameter{
		{"work_mem", kilobyte},
		{"maintenance_work_mem", kilobyte},
		{"autovacuum_work_mem", kilobyte},
		{"logical_decoding_work_mem", kilobyte},
		{"temp_buffers", block},
	}
)

// DefaultSharedBuffers gives the size of shared_buffers that goes with a memory limit.
func DefaultSharedBuffers(limit int64) int64 { return limit / 4 }

// ValidateMemory refuses parameters that cannot fit the limits of the postgres container. The spec
// must have passed Validate. This is not a part of that, because only Kubernetes enforces the
// limits, and because a cluster that already runs with such settings must go on.
func (s *PostgresqlSpec) ValidateMemory() field.ErrorList {
	path := field.NewPath("spec", "parameters")
	shared, names := s.sharedMemory()
	hugePages := strings.ToLower(s.parameter("huge_pages"))
	inHugePages := !isOff(hugePages) && shared <= float64(s.HugePagesLimit())
	if isOn(hugePages) && !inHugePages {
		return field.ErrorList{field.Forbidden(path.Key("huge_pages"), fmt.Sprintf(
			"on needs a spec.resources.limits.hugepages-2Mi or hugepages-1Gi above the %s of %s",
			mebibytes(shared), names))}
	}
	quantity, limited := s.Resources.Limits[corev1.ResourceMemory]
	if !limited {
		return nil
	}
	limit := quantity.AsApproximateFloat64()
	var errs field.ErrorList
	if !inHugePages && shared+processReserve > limit {
		errs = append(errs, field.Forbidden(path.Key(sharedBuffers.name), fmt.Sprintf(
			"the %s of %s, and %s for PostgreSQL's processes, cannot fit in spec.resources.limits.memory, which is %s",
			mebibytes(shared), names, mebibytes(processReserve), &quantity)))
	}
	for _, parameter := range sessionMemory {
		if size := s.sizeOf(parameter); size > limit {
			errs = append(errs, field.Forbidden(path.Key(parameter.name), fmt.Sprintf(
				"the %s that one process may take cannot fit in spec.resources.limits.memory, which is %s",
				mebibytes(size), &quantity)))
		}
	}
	return errs
}

// sharedMemory gives the least that PostgreSQL allocates when it starts, and names the parameters that ask for it.
func (s *PostgresqlSpec) sharedMemory() (total float64, names string) {
	total, names = s.sizeOf(sharedBuffers), sharedBuffers.name
	if total == 0 {
		total = s.defaultSharedBuffers()
	}
	for _, parameter := range otherSharedMemory {
		if size := s.sizeOf(parameter); size > 0 {
			total += size
			names += " and " + parameter.name
		}
	}
	return total, names
}

func (s *PostgresqlSpec) defaultSharedBuffers() float64 {
	if limit, limited := s.Resources.Limits[corev1.ResourceMemory]; limited {
		return float64(DefaultSharedBuffers(limit.Value()))
	}
	return stockSharedBuffers
}

// HugePagesLimit gives the largest, since PostgreSQL uses pages of one size. Kubernetes
// does not count them against the limit on memory.
func (s *PostgresqlSpec) HugePagesLimit() (largest int64) {
	for name, limit := range s.Resources.Limits {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			largest = max(largest, limit.Value())
		}
	}
	return largest
}

// parameter ignores the case of names, as PostgreSQL does.
func (s *PostgresqlSpec) parameter(name string) string {
	for given, value := range s.Parameters {
		if strings.EqualFold(given, name) {
			return string(value)
		}
	}
	return ""
}

func isOn(value string) bool {
	return value == "on" || value == "true" || value == "yes" || value == "1"
}

func isOff(value string) bool {
	return value == "off" || value == "false" || value == "no" || value == "0"
}

var (
	sizeForm  = regexp.MustCompile(`^\s*\+?(0[xX][0-9a-fA-F]+|[0-9.]+(?:[eE][-+]?[0-9]+)?)\s*(B|kB|MB|GB|TB)?\s*$`)
	sizeUnits = map[string]float64{"B": 1, "kB": kilobyte, "MB": megabyte, "GB": 1 << 30, "TB": 1 << 40}
)

// sizeOf gives a parameter in bytes. It is zero if that is not given, is left to PostgreSQL
// by -1, or is no size. PostgreSQL itself refuses the last.
func (s *PostgresqlSpec) sizeOf(parameter sizeParameter) float64 {
	parts := sizeForm.FindStringSubmatch(s.parameter(parameter.name))
	if parts == nil {
		return 0
	}
	unit, named := sizeUnits[parts[2]]
	if !named {
		unit = parameter.unit
	}
	// A whole number may be hexadecimal or octal.
	if whole, err := strconv.ParseInt(parts[1], 0, 64); err == nil {
		return float64(whole) * unit
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if err != nil {
		return 0
	}
	return number * unit
}

func mebibytes(size float64) string { return fmt.Sprintf("%.0fMi", math.Ceil(size/megabyte)) }
