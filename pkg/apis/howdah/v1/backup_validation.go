package v1

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/howdah-pg/howdah/internal/sys/period"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

var storageName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$`)

const maxStorages = 3

func (s *PostgresqlSpec) validateBackup(spec *field.Path) field.ErrorList {
	b, path := s.Backup, spec.Child("backup")
	if b == nil {
		return s.validateRestore(spec.Child("restore"))
	}
	if len(b.Storages) == 0 || len(b.Storages) > maxStorages {
		return field.ErrorList{field.Invalid(path.Child("storages"), len(b.Storages), "must have 1 to 3 items")}
	}
	return slices.Concat(
		s.validateRestore(spec.Child("restore")),
		b.validateStorages(path.Child("storages")),
		b.validateSchedules(path.Child("schedules")),
		b.validateDrill(path.Child("drill")),
		s.validateWALLimit(spec.Child("parameters")),
		b.Retention.Age.validate(path.Child("retention", "age"), "1s"),
		between(path.Child("retention", "count"), b.Retention.Count, 0, 10000),
	)
}

func (s *PostgresqlSpec) validateRestore(path *field.Path) field.ErrorList {
	if s.Restore == nil {
		return nil
	}
	errs := slices.Concat(
		s.Backup.validateChoice(path.Child("storage"), s.Restore.Storage),
		s.Restore.Target.validate(path.Child("target")),
	)
	if s.Source != nil && s.Source.Standby {
		errs = append(errs, field.Forbidden(path, "a standby cluster cannot be restored in place"))
	}
	return errs
}

// validateChoice checks a field that names one of the storages. b may be nil.
func (b *Backup) validateChoice(path *field.Path, name string) field.ErrorList {
	if !b.HasStorage(b.StorageName(name)) {
		return field.ErrorList{field.Invalid(path, name, "must be one of spec.backup.storages")}
	}
	return nil
}

func (b *Backup) validateStorages(path *field.Path) (errs field.ErrorList) {
	names, places := sets.New[string](), sets.New[string]()
	for i, storage := range b.Storages {
		at := path.Index(i)
		if !storageName.MatchString(storage.Name) || names.Has(storage.Name) {
			errs = append(errs, field.Invalid(at.Child("name"), storage.Name,
				"must be unique, and at most 30 lower-case letters, digits and dashes"))
		} else if places.Has(storage.place()) {
			errs = append(errs, field.Invalid(at, storage.Name, "is the same place as another storage"))
		}
		names.Insert(storage.Name)
		places.Insert(storage.place())
		errs = append(errs, storage.validate(at)...)
	}
	return errs
}

func (b *Backup) validateSchedules(path *field.Path) (errs field.ErrorList) {
	for i, schedule := range b.Schedules {
		at := path.Index(i)
		errs = append(errs, schedule.Cron.validate(at.Child("cron"))...)
		errs = append(errs, b.validateChoice(at.Child("storage"), schedule.Storage)...)
		types := []BackupType{FullBackup, IncrementalBackup}
		if schedule.Type != "" && !slices.Contains(types, schedule.Type) {
			errs = append(errs, field.NotSupported(at.Child("type"), schedule.Type, types))
		}
	}
	return errs
}

func (b *Backup) validateDrill(path *field.Path) field.ErrorList {
	if b.Drill == nil {
		return nil
	}
	return slices.Concat(
		b.Drill.Cron.validate(path.Child("cron")),
		b.validateChoice(path.Child("storage"), b.Drill.Storage),
		validateOptional(path.Child("database"), b.Drill.Database),
	)
}

// validateWALLimit refuses the parameter that would let PostgreSQL drop WAL which no storage has yet.
func (s *PostgresqlSpec) validateWALLimit(path *field.Path) (errs field.ErrorList) {
	for name := range s.Parameters {
		if strings.EqualFold(name, "max_slot_wal_keep_size") && !s.Unsafe.DropUnarchivedWAL {
			errs = append(errs, field.Forbidden(path.Key(name),
				"needs spec.unsafe.dropUnarchivedWAL, since it also limits the WAL that waits for a storage"))
		}
	}
	return errs
}

func (c Cron) validate(path *field.Path) field.ErrorList {
	if err := period.Cron(c).Check(); err != nil {
		return field.ErrorList{field.Invalid(path, c, err.Error())}
	}
	return nil
}

func (t Target) validate(path *field.Path) (errs field.ErrorList) {
	if t.Time != "" && t.ParsedTime().IsZero() {
		errs = append(errs, field.Invalid(path.Child("time"), t.Time,
			"must be a time with its zone, such as 2027-01-31T09:30:00Z"))
	}
	if lsn, err := pgtext.ParseLSN(t.LSN); t.LSN != "" && (err != nil || lsn == 0) {
		errs = append(errs, field.Invalid(path.Child("lsn"), t.LSN, "must be an LSN above zero, such as 16/B374D848"))
	}
	if countGiven(t.Time != "", t.LSN != "", t.RestorePoint != "") > 1 {
		errs = append(errs, field.Forbidden(path, "must have only one of time, lsn and restorePoint"))
	}
	return append(errs, validateOptional(path.Child("restorePoint"), t.RestorePoint)...)
}

// origins counts the fields that say where the data comes from.
func (s *Source) origins() int {
	return countGiven(s.Backup != nil, s.Cluster != "", s.Server != nil, s.Empty)
}

func (p *Postgresql) validateSource(path *field.Path) (errs field.ErrorList) {
	s := p.Spec.Source
	if s == nil {
		return nil
	}
	if err := s.contradiction(path, p.Name); err != nil {
		return field.ErrorList{err}
	}
	if s.Server != nil {
		errs = s.Server.validate(path.Child("server"), p.Spec.Unsafe)
	}
	if s.Backup != nil {
		errs = s.validateBackup(path.Child("backup"))
	}
	if s.Import != nil {
		for i, name := range s.Import.Databases {
			errs = append(errs, validateOptional(path.Child("import", "databases").Index(i), name)...)
		}
	}
	errs = append(errs, s.validateDelay(path.Child("delay"))...)
	return append(errs, validateReference(path.Child("cluster"), s.Cluster)...)
}

// maxDelay is about the most that PostgreSQL takes.
const maxDelay Period = "24d"

// validateDelay lets a delay stay in the spec of a cluster that has been promoted, for its next demotion.
func (s *Source) validateDelay(path *field.Path) field.ErrorList {
	switch errs := s.Delay.validate(path, "0s"); {
	case len(errs) > 0 || s.Delay == "":
		return errs
	case s.Empty || s.Import != nil:
		return field.ErrorList{field.Forbidden(path, "is only for a source that can be followed")}
	case s.Delay.seconds() > maxDelay.seconds():
		return field.ErrorList{field.Invalid(path, s.Delay, "must be at most "+string(maxDelay))}
	}
	return nil
}

// contradiction gives the first way in which the source of a cluster makes no sense as a whole.
func (s *Source) contradiction(path *field.Path, cluster string) *field.Error {
	switch {
	case s.origins() != 1:
		return field.Forbidden(path, "must have one of backup, cluster and server, or empty: true")
	case s.Empty && s.Standby:
		return field.Forbidden(path.Child("standby"), "an empty cluster has nothing to follow")
	case s.Empty && s.Import != nil:
		return field.Forbidden(path.Child("import"), "an empty cluster has nothing to import")
	case s.Import != nil && (s.Backup != nil || s.Standby):
		return field.Forbidden(path.Child("import"), "needs a running source, and cannot be a standby")
	case s.Import != nil && s.Import.CutOver && !s.Import.Online:
		return field.Forbidden(path.Child("import", "cutOver"), "is only for an import that has online: true")
	case s.Cluster == cluster:
		return field.Invalid(path.Child("cluster"), s.Cluster, "must be another cluster")
	}
	return nil
}

func (s *Source) validateBackup(path *field.Path) field.ErrorList {
	b := s.Backup
	errs := slices.Concat(
		b.validate(path),
		b.Target.validate(path.Child("target")),
		validateReference(path.Child("cluster"), b.Cluster),
		validateReference(path.Child("namespace"), b.Namespace),
	)
	stopsEarly := b.Target != Target{Archive: b.Target.Archive}
	if s.Standby && stopsEarly {
		errs = append(errs, field.Forbidden(path.Child("target"), "a standby cluster follows to the end"))
	}
	return errs
}
