package patroni

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/period"
)

// Backups is the section backup, which is Howdah's own. Patroni passes over it.
type Backups struct {
	State desired.Backup
	// Plan is nil unless there are storages.
	Plan *book.Plan
	// Source is where a new cluster's data comes from, or nil.
	Source *desired.Source
}

// WALLimit is the parameter that would let PostgreSQL drop WAL which no storage has yet.
const WALLimit = "max_slot_wal_keep_size"

// LosesWAL reports whether some parameters would do that against the section's wish.
func (b Backups) LosesWAL(parameters map[string]string) bool {
	limit, limited := parameters[WALLimit]
	return len(b.State.Storages) > 0 && !b.State.DropWAL && limited && strings.TrimSpace(limit) != "-1"
}

// CheckDirectories names the storages whose directories are not there. That keeps no member
// from running, since a share may be away for a while.
func (b Backups) CheckDirectories() (findings Findings) {
	for i, storage := range b.State.Storages {
		if storage.Dir == "" {
			continue
		}
		if _, err := os.Stat(storage.Dir); err != nil {
			findings = append(findings, Finding{
				Key:     "backup." + item("storages", i) + ".directory",
				Verdict: Honoured,
				Why:     "WAL piles up, and no backup is taken, until the directory is there: " + err.Error(),
			})
		}
	}
	return findings
}

var storageName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$`)

const mostStorages = 3

// own gives a section of Howdah's, in which a key that is not known is a mistake.
func (s *section) own(key string) *section {
	child := s.section(key)
	child.strict = true
	return child
}

// items gives the mappings of a list as sections of Howdah's.
func (s *section) items(key string) (all []*section) {
	for i, entry := range s.list(key) {
		tree, isMapping := entry.(Tree)
		if !isMapping {
			s.refuse(item(key, i), "must be a mapping")
			continue
		}
		child := newSection(s.path+item(key, i)+".", tree)
		child.strict = true
		s.children[item(key, i)] = child
		all = append(all, child)
	}
	return all
}

func (f *File) readBackups(s *section, namespace string) {
	if len(s.tree) == 0 {
		return
	}
	b := Backups{State: desired.Backup{FromFile: true, DropWAL: s.boolean("drop_unarchived_wal", false)}}
	var names []string
	locations := map[string]desired.Storage{}
	for _, entry := range s.items("storages") {
		name, location := entry.required("name"), readLocation(entry)
		place := location.Within(namespace, f.Scope).Place()
		isSamePlace := func(other desired.Storage) bool { return other.Place() == place }
		if !storageName.MatchString(name) || slices.Contains(names, name) {
			entry.refuse("name", "must be unique, and at most 30 lower-case letters, digits and dashes")
		} else if slices.ContainsFunc(b.State.Storages, isSamePlace) {
			entry.refuse("name", "is the same place as another storage")
		}
		location.Name = name
		names, locations[name] = append(names, name), location
		b.State.Storages = append(b.State.Storages, location.Within(namespace, f.Scope))
	}
	if len(names) > mostStorages {
		s.refuse("storages", "must have at most %d items", mostStorages)
	}
	b.readSource(s.own("source"), locations, namespace, f.Scope)
	if len(names) == 0 {
		for _, key := range []string{"schedules", "retention", "drill"} {
			if s.has(key) {
				s.refuse(key, "needs backup.storages")
			}
		}
	} else {
		b.readRetention(s.own("retention"))
		b.Plan = &book.Plan{Schedules: readSchedules(s, names), Drill: readDrill(s.own("drill"), names)}
	}
	if b.LosesWAL(f.Own.Parameters) {
		s.refuse("storages", "postgresql.parameters.%s also limits the WAL that waits for a storage; "+
			"take it out, or set backup.drop_unarchived_wal", WALLimit)
	}
	f.Backups = b
}

func (b *Backups) readRetention(s *section) {
	b.State.KeepCount = s.integer("count", 0, 1, 10000)
	age := s.text("age")
	seconds := period.Seconds(age)
	if age != "" && (!period.Form.MatchString(age) || seconds == 0 || seconds > period.MostSeconds) {
		s.refuse("age", "must be a time such as 30d or 1h30m, of at most 100 years, not %q", age)
	}
	b.State.KeepAge = time.Duration(seconds) * time.Second
}

func (s *section) cron() period.Cron {
	cron := period.Cron(s.required("cron"))
	if err := cron.Check(); err != nil {
		s.refuse("cron", "%v", err)
	}
	return cron
}

func readSchedules(backup *section, storages []string) (all book.Schedules) {
	for _, s := range backup.items("schedules") {
		wish, known := operation.ParseBackupType(s.text("type"))
		if !known {
			s.refuse("type", "must be full or incremental")
		}
		schedule := book.Schedule{Cron: s.cron(), Type: wish}
		if s.has("storage") {
			schedule.Storage = s.oneOf("storage", storages...)
		}
		all = append(all, schedule)
	}
	return all
}

func readDrill(s *section, storages []string) *book.DrillPlan {
	if len(s.tree) == 0 {
		return nil
	}
	return &book.DrillPlan{
		Cron:     s.cron(),
		Storage:  s.oneOf("storage", storages...),
		Database: cmp.Or(s.text("database"), "postgres"),
		Query:    s.text("query"),
		Dir:      s.absolute("directory"),
	}
}

func (b *Backups) readSource(s *section, locations map[string]desired.Storage, namespace, scope string) {
	b.State.StartEmpty = s.boolean("empty", false)
	if len(s.tree) == 0 || s.has("empty") && len(s.tree) == 1 {
		return
	}
	if b.State.StartEmpty {
		s.refuse("empty", "does not go with any other key")
	}
	var location desired.Storage
	if name := s.text("storage"); name == "" {
		location = readLocation(s)
	} else {
		location = locations[name]
		if location.Name == "" {
			s.refuse("storage", "must be one of backup.storages")
		}
	}
	location.Name = "source"
	if s.has("scope") {
		scope = s.name("scope")
	}
	storage := location.Within(path.Join("/", cmp.Or(s.literal("namespace"), namespace)), scope)
	target := s.own("target")
	point, faults := api.ReadTarget(target.text)
	for _, fault := range faults {
		target.refuse(fault.Key, "%s", fault.Why)
	}
	b.Source = &desired.Source{Storage: &storage, Target: point}
}
