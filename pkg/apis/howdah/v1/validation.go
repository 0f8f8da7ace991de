package v1

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// MaxInstances is the largest number of members.
const MaxInstances = 9

const (
	// A StatefulSet's name and an 11-character suffix must fit in a label.
	maxNameLength = 52
	maxSettings   = 1000
)

var (
	endpointPattern = regexp.MustCompile(`^https?://[^\s/@]+/?$`)
	// The method follows the type, database, user and address, any of which may
	// be a quoted string or a list.
	trustPattern = regexp.MustCompile(`^\s*(("[^"]*"|,\s*|[^\s"#])+\s+){4,5}"?trust"?(\s|#|$)`)
)

// Validate checks a resource that has its defaults. It repeats the rules of the
// CRD, in the same words, and adds those that a schema cannot state.
func (p *Postgresql) Validate() field.ErrorList {
	var errs field.ErrorList
	if len(p.Name) > maxNameLength || len(validation.IsDNS1035Label(p.Name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), p.Name,
			"must be at most 52 lower-case letters, digits and dashes, start with a letter and not end with a dash"))
	}
	s, path := &p.Spec, field.NewPath("spec")
	return slices.Concat(errs,
		between(path.Child("version"), s.Version, 15, NewestVersion),
		s.Upgrade.validate(path.Child("upgrade")),
		between(path.Child("instances"), s.Instances, 1, MaxInstances),
		oneOf(path.Child("deletionPolicy"), s.DeletionPolicy, DeletionRetain, DeletionDelete),
		s.validateStorage(path),
		s.validateParameters(path.Child("parameters"), s.Parameters, pgtext.CheckParameter),
		s.validateHBA(path.Child("hba")),
		s.validateUsers(path),
		s.TLS.validate(path.Child("tls")),
		s.Monitoring.validate(path.Child("monitoring")),
		s.validateExternal(path),
		s.validateBackup(path),
		p.validateSource(path.Child("source")),
		s.validateDurability(path.Child("durability")),
		s.Failover.validate(path.Child("failover")),
		s.Rollout.ProvingTime.validate(path.Child("rollout", "provingTime"), "0s"),
		s.validateMembers(path.Child("members")),
		s.Store.Etcd.validate(path.Child("store", "etcd")),
		s.validatePlacement(path),
		p.validatePooler(path.Child("pooler")),
		p.validateArbiter(path.Child("arbiter")),
	)
}

func between[T int32 | int64](path *field.Path, value, low, high T) field.ErrorList {
	switch {
	case value < low:
		return field.ErrorList{field.Invalid(path, value, fmt.Sprintf("should be greater than or equal to %d", low))}
	case value > high:
		return field.ErrorList{field.Invalid(path, value, fmt.Sprintf("should be less than or equal to %d", high))}
	}
	return nil
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}

// countGiven counts the fields that are set, among some that exclude each other.
func countGiven(fields ...bool) (count int) {
	for _, given := range fields {
		if given {
			count++
		}
	}
	return count
}

func (s *PostgresqlSpec) validateStorage(spec *field.Path) field.ErrorList {
	storage, path := s.Storage, spec.Child("storage")
	errs := storage.validate(path)
	if storage.WAL != nil {
		errs = append(errs, storage.WAL.validate(path.Child("wal"))...)
	}
	if s.Arbiter != nil && s.Arbiter.Storage.GrowTo != nil {
		errs = append(errs, field.Forbidden(spec.Child("arbiter", "storage", "growTo"),
			"an arbiter keeps within its size, and takes no more WAL when that is used up"))
	}
	claim := storage.ClassName != nil || storage.WAL != nil || storage.GrowTo != nil
	emptyDir := storage.EmptyDir != nil
	hostPath := storage.HostPath != nil
	if countGiven(claim, emptyDir, hostPath) > 1 {
		errs = append(errs, field.Forbidden(path,
			"must be only one of a claim (className, wal, growTo), emptyDir and hostPath"))
	}
	if emptyDir && !s.Unsafe.EmptyDir {
		errs = append(errs, field.Forbidden(path.Child("emptyDir"),
			"needs spec.unsafe.emptyDir, since the data is deleted with the pods"))
	}
	if emptyDir && s.Hibernate {
		errs = append(errs, field.Forbidden(spec.Child("hibernate"), "would delete the data, which is in an emptyDir"))
	}
	if hostPath && !s.Unsafe.HostPath {
		errs = append(errs, field.Forbidden(path.Child("hostPath"),
			"needs spec.unsafe.hostPath, since the data stays behind when a pod moves"))
	}
	if hostPath && !strings.HasPrefix(storage.HostPath.Path, "/") {
		errs = append(errs, field.Invalid(path.Child("hostPath", "path"), storage.HostPath.Path,
			"must be an absolute path"))
	}
	return errs
}

func (v *Volume) validate(path *field.Path) field.ErrorList {
	errs := validateSize(path.Child("size"), v.Size)
	if v.ClassName != nil {
		errs = append(errs, validateReference(path.Child("className"), *v.ClassName)...)
	}
	if v.GrowTo == nil {
		return errs
	}
	errs = append(errs, validateSize(path.Child("growTo"), *v.GrowTo)...)
	if len(errs) == 0 && v.GrowTo.Cmp(v.Size) < 0 {
		errs = append(errs, field.Forbidden(path.Child("growTo"), "must be at least the size, "+v.Size.String()))
	}
	return errs
}

// validateSize compares floats, because exact arithmetic on 1e999999999 would not end.
func validateSize(path *field.Path, size resource.Quantity) field.ErrorList {
	switch bytes := size.AsApproximateFloat64(); {
	case bytes < 256<<20:
		return field.ErrorList{field.Forbidden(path, "must be at least 256Mi; give a unit, as in 10Gi")}
	case bytes > 1<<60:
		return field.ErrorList{field.Forbidden(path, "must be at most 1Ei")}
	}
	return nil
}

// durableValues lists, for each parameter that can cost committed data, the
// values that do not.
var durableValues = map[string][]string{
	"fsync":                   {"on", "true", "yes", "1"},
	"full_page_writes":        {"on", "true", "yes", "1"},
	"synchronous_commit":      {"on", "true", "yes", "1", "remote_apply"},
	"zero_damaged_pages":      {"off", "false", "no", "0"},
	"ignore_checksum_failure": {"off", "false", "no", "0"},
	"ignore_invalid_pages":    {"off", "false", "no", "0"},
	"data_sync_retry":         {"off", "false", "no", "0"},
}

func (s *PostgresqlSpec) validateParameters(
	path *field.Path, parameters Parameters, check func(name, value string) error,
) field.ErrorList {
	if len(parameters) > maxSettings {
		return field.ErrorList{field.TooMany(path, len(parameters), maxSettings)}
	}
	var errs field.ErrorList
	seen := sets.New[string]()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		value, lower := string(parameters[name]), strings.ToLower(name)
		durable, matters := durableValues[lower]
		losesData := matters && !slices.Contains(durable, strings.ToLower(value))
		// Values stay out of the messages: some hold passwords.
		switch err := check(name, value); {
		case err != nil:
			errs = append(errs, field.Forbidden(path.Key(name), err.Error()))
		case seen.Has(lower):
			errs = append(errs, field.Duplicate(path.Key(name), lower))
		case losesData && !s.Unsafe.NonDurableParameters:
			errs = append(errs, field.Forbidden(path.Key(name), "any value but "+durable[0]+
				" needs spec.unsafe.nonDurableParameters, since it can lose committed data"))
		}
		seen.Insert(lower)
	}
	return errs
}

func (s *PostgresqlSpec) validateHBA(path *field.Path) field.ErrorList {
	if len(s.HBA) > maxSettings {
		return field.ErrorList{field.TooMany(path, len(s.HBA), maxSettings)}
	}
	var errs field.ErrorList
	for i, line := range s.HBA {
		if problem := problemOfRule(strings.TrimSpace(line), s.Unsafe); problem != "" {
			errs = append(errs, field.Forbidden(path.Index(i), problem))
		}
	}
	return errs
}

// problemOfRule says what is wrong with a line of pg_hba.conf, if anything. It never quotes
// the line, since an LDAP rule holds a password.
func problemOfRule(line string, unsafe Unsafe) string {
	words := strings.Fields(line)
	switch {
	case strings.ContainsAny(line, "\r\n\x00") || strings.HasSuffix(line, `\`):
		return "must be one line"
	case len(words) < 5 || !strings.HasPrefix(words[0], "host"):
		return `must be a host rule with a type, database, user, address and method, ` +
			`as in "hostssl all all 10.0.0.0/8 scram-sha-256"`
	case words[0] != "host" && words[0] != "hostssl" && !unsafe.PlainConnections:
		return "any type but host and hostssl needs spec.unsafe.plainConnections"
	case trustPattern.MatchString(line) && !unsafe.TrustAuthentication:
		return "the method trust needs spec.unsafe.trustAuthentication, since it asks for no password"
	}
	return ""
}

func (s *PostgresqlSpec) validateDurability(path *field.Path) field.ErrorList {
	d := s.Durability
	d.Mode = s.DurabilityMode()
	errs := slices.Concat(
		oneOf(path.Child("mode"), d.Mode, DurabilityQuorum, DurabilityStrict, DurabilityAsync),
		between(path.Child("acks"), d.Acks, 1, MaxInstances-1))
	// Quorum with one ack must suit a single instance too, whose default it is.
	insistsOnStandbys := d.Mode == DurabilityStrict || d.Mode == DurabilityQuorum && d.Acks > 1
	if insistsOnStandbys && d.Acks >= s.Instances {
		errs = append(errs, field.Invalid(path.Child("acks"), d.Acks,
			"must be less than spec.instances, since only standbys acknowledge"))
	}
	return errs
}

func (f Failover) validate(path *field.Path) field.ErrorList {
	invalid := func(name string, value time.Duration, problem string) field.ErrorList {
		return field.ErrorList{field.Invalid(path.Child(name), value.String(), problem)}
	}
	timeout, lease := f.FailureTimeout.Duration, f.LeaseDuration.Duration
	switch {
	case timeout < 500*time.Millisecond || timeout > 10*time.Minute:
		return invalid("failureTimeout", timeout, "must be between 500ms and 10m")
	case lease < 2*timeout:
		return invalid("leaseDuration", lease, "must be at least twice failureTimeout")
	case lease > time.Hour:
		return invalid("leaseDuration", lease, "must be at most 1h")
	}
	return nil
}

func (s *PostgresqlSpec) validateMembers(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	seen, barred := sets.New[int32](), sets.New[int32]()
	for i, member := range s.Members {
		ordinal := path.Index(i).Child("ordinal")
		errs = append(errs, between(ordinal, member.Ordinal, 0, MaxInstances-1)...)
		if seen.Has(member.Ordinal) {
			errs = append(errs, field.Duplicate(ordinal, member.Ordinal))
		}
		seen.Insert(member.Ordinal)
		if member.NeverLead && member.Ordinal < s.Instances {
			barred.Insert(member.Ordinal)
		}
	}
	if barred.Len() > 0 && barred.Len() >= int(s.Instances) {
		errs = append(errs, field.Forbidden(path, "at least one member must be allowed to lead"))
	}
	return errs
}

func (e *Etcd) validate(path *field.Path) field.ErrorList {
	if e == nil {
		return nil
	}
	var errs field.ErrorList
	if len(e.Endpoints) == 0 {
		errs = append(errs, field.Required(path.Child("endpoints"), ""))
	}
	for i, endpoint := range e.Endpoints {
		switch at := path.Child("endpoints").Index(i); {
		case !endpointPattern.MatchString(endpoint):
			errs = append(errs, field.Forbidden(at, "must be a URL such as https://etcd:2379"))
		case e.TLSSecret != "" && !strings.HasPrefix(endpoint, "https:"):
			errs = append(errs, field.Invalid(at, endpoint, "must be https, since tlsSecret is given"))
		}
	}
	return slices.Concat(errs,
		validateReference(path.Child("credentialsSecret"), e.CredentialsSecret),
		validateReference(path.Child("tlsSecret"), e.TLSSecret))
}

// validateReference checks the name of another object, if there is one.
func validateReference(path *field.Path, name string) field.ErrorList {
	if problems := validation.IsDNS1123Subdomain(name); name != "" && len(problems) > 0 {
		return field.ErrorList{field.Invalid(path, name, problems[0])}
	}
	return nil
}
