package v1

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

var (
	storageName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$`)
	prefixForm  = regexp.MustCompile(`^[^\x00-\x1f\\]*$`)
)

func (s *PostgresqlSpec) validateBackup(spec *field.Path) (errs field.ErrorList) {
	b, path := s.Backup, spec.Child("backup")
	known := func(path *field.Path, name string) field.ErrorList {
		if !b.HasStorage(b.StorageName(name)) {
			return field.ErrorList{field.Invalid(path, name, "must be one of spec.backup.storages")}
		}
		return nil
	}
	if b != nil && (len(b.Storages) == 0 || len(b.Storages) > 3) {
		return field.ErrorList{field.Invalid(path.Child("storages"), len(b.Storages), "must have 1 to 3 items")}
	}
	if r := s.Restore; r != nil {
		errs = slices.Concat(known(spec.Child("restore", "storage"), r.Storage), r.Target.validate(spec.Child("restore", "target")))
		if s.Source != nil && s.Source.Standby {
			errs = append(errs, field.Forbidden(spec.Child("restore"), "a standby cluster cannot be restored in place"))
		}
	}
	if b == nil {
		return errs
	}
	names, places := sets.New[string](), sets.New[string]()
	for i, storage := range b.Storages {
		at := path.Child("storages").Index(i)
		if !storageName.MatchString(storage.Name) || names.Has(storage.Name) {
			errs = append(errs, field.Invalid(at.Child("name"), storage.Name, "must be unique, and at most 30 lower-case letters, digits and dashes"))
		} else if places.Has(storage.place()) {
			errs = append(errs, field.Invalid(at, storage.Name, "is the same place as another storage"))
		}
		names.Insert(storage.Name)
		places.Insert(storage.place())
		errs = append(errs, storage.validate(at)...)
	}
	for i, schedule := range b.Schedules {
		at := path.Child("schedules").Index(i)
		errs = slices.Concat(errs, schedule.Cron.validate(at.Child("cron")), known(at.Child("storage"), schedule.Storage))
	}
	if d, at := b.Drill, path.Child("drill"); d != nil {
		errs = slices.Concat(errs, d.Cron.validate(at.Child("cron")), known(at.Child("storage"), d.Storage), validateOptional(at.Child("database"), d.Database))
	}
	for name := range s.Parameters {
		if strings.EqualFold(name, "max_slot_wal_keep_size") && !s.Unsafe.DropUnarchivedWAL {
			errs = append(errs, field.Forbidden(spec.Child("parameters").Key(name), "needs spec.unsafe.dropUnarchivedWAL, since it also limits the WAL that waits for a storage"))
		}
	}
	return slices.Concat(errs, b.Retention.Age.validate(path.Child("retention", "age"), "1s"), between(path.Child("retention", "count"), b.Retention.Count, 0, 10000))
}

func (l Location) place() string {
	place := strings.Trim(l.Prefix, "/")
	if l.S3 != nil {
		place += " " + l.S3.Endpoint + " " + l.S3.Bucket
	} else if l.Volume != nil {
		place += " " + l.Volume.ClaimName
	}
	return place
}

func (l Location) validate(path *field.Path) field.ErrorList {
	errs := l.EncryptionSecret.validate(path.Child("encryptionSecret"))
	if !prefixForm.MatchString(l.Prefix) || slices.Contains(strings.Split(l.Prefix, "/"), "..") {
		errs = append(errs, field.Invalid(path.Child("prefix"), l.Prefix, "must be a path without .., backslashes or control characters"))
	}
	switch {
	case (l.S3 == nil) == (l.Volume == nil):
		return append(errs, field.Forbidden(path, "must have one of s3 and volume"))
	case l.Volume != nil:
		return append(errs, validateReference(path.Child("volume", "claimName"), l.Volume.ClaimName)...)
	case strings.ContainsAny(l.S3.Bucket, "/: "):
		errs = append(errs, field.Invalid(path.Child("s3", "bucket"), l.S3.Bucket, "must be only the bucket's name; a path goes in prefix"))
	}
	return slices.Concat(errs, validateReference(path.Child("s3", "credentialsSecret"), l.S3.CredentialsSecret), l.S3.CA.validate(path.Child("s3", "ca")))
}

func (c Cron) validate(path *field.Path) field.ErrorList {
	if _, err := c.parse(); err != nil {
		return field.ErrorList{field.Invalid(path, c, `must be a schedule such as "0 3 * * *" or @daily: `+err.Error())}
	} else if c.Next(time.Unix(0, 0)).IsZero() {
		return field.ErrorList{field.Invalid(path, c, "names a time that never comes")}
	}
	return nil
}

func (t Target) validate(path *field.Path) (errs field.ErrorList) {
	if t.Time != "" && t.ParsedTime().IsZero() {
		errs = append(errs, field.Invalid(path.Child("time"), t.Time, "must be a time with its zone, such as 2027-01-31T09:30:00Z"))
	}
	if lsn, err := pgtext.ParseLSN(t.LSN); t.LSN != "" && (err != nil || lsn == 0) {
		errs = append(errs, field.Invalid(path.Child("lsn"), t.LSN, "must be an LSN above zero, such as 16/B374D848"))
	}
	if min(len(t.Time), 1)+min(len(t.LSN), 1)+min(len(t.RestorePoint), 1) > 1 {
		errs = append(errs, field.Forbidden(path, "must have only one of time, lsn and restorePoint"))
	}
	return append(errs, validateOptional(path.Child("restorePoint"), t.RestorePoint)...)
}

// origins counts the fields that say where the data comes from.
func (s *Source) origins() (count int) {
	for _, given := range []bool{s.Backup != nil, s.Cluster != "", s.Server != nil, s.Empty} {
		if given {
			count++
		}
	}
	return count
}

func (p *Postgresql) validateSource(path *field.Path) (errs field.ErrorList) {
	s := p.Spec.Source
	switch {
	case s == nil:
		return nil
	case s.origins() != 1:
		return field.ErrorList{field.Forbidden(path, "must have one of backup, cluster and server, or empty: true")}
	case s.Empty && s.Standby:
		return field.ErrorList{field.Forbidden(path.Child("standby"), "an empty cluster has nothing to follow")}
	case s.Empty && s.Import != nil:
		return field.ErrorList{field.Forbidden(path.Child("import"), "an empty cluster has nothing to import")}
	case s.Import != nil && (s.Backup != nil || s.Standby):
		return field.ErrorList{field.Forbidden(path.Child("import"), "needs a running source, and cannot be a standby")}
	case s.Cluster == p.Name:
		return field.ErrorList{field.Invalid(path.Child("cluster"), s.Cluster, "must be another cluster")}
	case s.Server != nil:
		errs = s.Server.validate(path.Child("server"), p.Spec.Unsafe)
	}
	if b, at := s.Backup, path.Child("backup"); b != nil {
		errs = slices.Concat(b.validate(at), b.Target.validate(at.Child("target")), validateReference(at.Child("cluster"), b.Cluster), validateReference(at.Child("namespace"), b.Namespace))
		if s.Standby && b.Target != (Target{Archive: b.Target.Archive}) {
			errs = append(errs, field.Forbidden(at.Child("target"), "a standby cluster follows to the end"))
		}
	}
	if s.Import != nil {
		for i, name := range s.Import.Databases {
			errs = append(errs, validateOptional(path.Child("import", "databases").Index(i), name)...)
		}
	}
	return append(errs, validateReference(path.Child("cluster"), s.Cluster)...)
}
