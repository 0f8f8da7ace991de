package upgrade

import (
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// carriesReplication is the first version from which pg_upgrade keeps logical slots and the state of subscriptions.
const carriesReplication = 17

// findings gathers a check's result. Its methods do no I/O.
type findings struct{ report.UpgradeCheck }

func (f *findings) obstruct(format string, args ...any) {
	f.Obstacles = append(f.Obstacles, fmt.Sprintf(format, args...))
}

func (f *findings) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Judge says what the survey alone shows to be in the way of an upgrade to a version.
func (s Survey) Judge(to int) report.UpgradeCheck {
	var f findings
	f.NotOnline = s.NotOnline
	if to <= s.Version {
		f.obstruct("the cluster runs PostgreSQL %d, and %d is not a later version", s.Version, to)
	}
	if s.Standby {
		f.obstruct("a standby cluster has the version of its source; upgrade that, and make this cluster anew")
	}
	if s.InstallUser != s.Superuser {
		f.obstruct("pg_upgrade must log in as %q, whom initdb made, and the cluster's superuser is %q",
			s.InstallUser, s.Superuser)
	}
	if s.Placement != "" {
		f.obstruct("%s", s.Placement)
	}
	if s.Prepared > 0 {
		f.obstruct("%d prepared transactions are open; commit them or roll them back", s.Prepared)
	}
	f.judgeDatabases(s, to)
	f.judgeReplication(s)
	return f.UpgradeCheck
}

func (f *findings) judgeDatabases(s Survey, to int) {
	var closed, invalid, foldAnew []string
	for _, database := range s.Databases {
		switch {
		case database.Invalid:
			invalid = append(invalid, database.Name)
		case !database.Open:
			closed = append(closed, database.Name)
		case database.Provider != "c" && s.Version < 18 && to >= 18:
			foldAnew = append(foldAnew, database.Name)
		}
	}
	if len(invalid) > 0 {
		f.obstruct("the drop of a database was interrupted (%s); drop it again", report.List(invalid))
	}
	if len(closed) > 0 {
		f.obstruct("pg_upgrade must log in to every database; allow connections to %s", report.List(closed))
	}
	if len(foldAnew) > 0 {
		f.warn("from 18 on, full text search and pg_trgm use the database's own collation provider; "+
			"afterwards, rebuild such indexes in %s", report.List(foldAnew))
	}
	if !slices.ContainsFunc(s.Databases, func(d Database) bool { return d.Name == "template1" }) {
		f.obstruct("pg_upgrade needs the database template1; make it again from template0")
	}
}

func (f *findings) judgeReplication(s Survey) {
	var logical, lost, physical []string
	for _, slot := range s.Slots {
		switch {
		case !slot.Logical:
			physical = append(physical, slot.Name)
		case slot.Lost:
			lost = append(lost, slot.Name)
		default:
			logical = append(logical, slot.Name)
		}
	}
	carried := s.Version >= carriesReplication
	if len(lost) > 0 {
		f.obstruct("logical slots have lost their WAL (%s); drop them", report.List(lost))
	}
	if len(logical) > 0 && !carried {
		f.obstruct("logical slots cannot be carried over from PostgreSQL %d (%s); "+
			"let their consumers finish, drop them, and make them again afterwards", s.Version, report.List(logical))
	}
	if len(logical) > 0 && carried {
		f.warn("logical slots are carried over only if their consumers have confirmed every change when the "+
			"primary stops (%s); otherwise the upgrade fails, and the old version goes on", report.List(logical))
	}
	if len(s.Subscribers) > 0 && !carried {
		f.obstruct("subscriptions cannot keep their place in an upgrade from PostgreSQL %d (%s); "+
			"drop them, and make them again afterwards", s.Version, report.List(s.Subscribers))
	}
	if len(physical) > 0 {
		f.warn("physical slots are not carried over (%s); a standby or standby cluster that uses one must be made anew",
			report.List(physical))
	}
}

// newServer is what an empty server of the new version has said of itself.
type newServer struct {
	version int
	// updatable has each extension that it has, with the versions from which that can be updated.
	updatable map[string][]string
	// collations gives the version of each of the survey's that it has.
	collations map[Collation]string
}

func (f *findings) judgeNewServer(s Survey, server newServer) {
	var missing, stuck []string
	for _, extension := range s.Extensions {
		name := fmt.Sprintf("%s in %s", extension.Name, extension.Database)
		if from, found := server.updatable[extension.Name]; !found {
			missing = append(missing, name)
		} else if !slices.Contains(from, extension.Version) {
			stuck = append(stuck, name)
		}
	}
	if len(missing) > 0 {
		f.obstruct("PostgreSQL %d lacks extensions that are in use (%s); install them there, or drop them",
			server.version, report.List(missing))
	}
	if len(stuck) > 0 {
		f.warn("extensions cannot be updated from the version that they have (%s)", report.List(stuck))
	}
	for _, collation := range s.Collations {
		version, found := server.collations[collation]
		if !found {
			f.obstruct("PostgreSQL %d lacks the collation %s, which is in use", server.version, collation.Locale)
		} else if version != collation.Version {
			f.obstruct("the collation %s has version %s now and %s with PostgreSQL %d, so indexes on text could be "+
				"wrong; use programs that were built with the same C library and ICU",
				collation.Locale, collation.Version, version, server.version)
		}
	}
}

// judgeRoom takes the size of the new version's catalogs. They and the transaction logs are on the
// volume twice for a while, since the standbys get a copy, and so is a segment of WAL or two.
func (f *findings) judgeRoom(s Survey, catalogBytes int64) {
	needed := 2 * (catalogBytes + s.CopiedBytes + 2*int64(s.SegmentMB)<<20)
	if s.FreeBytes < needed {
		f.obstruct("the upgrade needs %d MiB on the leader's volume, which has %d MiB free",
			needed>>20, s.FreeBytes>>20)
	}
}
