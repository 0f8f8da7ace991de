package usersync

import (
	"errors"
	"strconv"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// Notices puts the findings of a pass into words.
func Notices(found syncer.Findings) (notices []report.Notice) {
	add := func(reason report.NoticeReason, sentence string, items []string) {
		if len(items) > 0 {
			notices = append(notices, report.Notice{Reason: reason, Message: sentence + ": " + report.List(items)})
		}
	}
	var spared []string
	for _, object := range found.Spared {
		spared = append(spared, object.String())
	}
	add(report.NotDropped, "ensure: absent acts once, when it is added to a running cluster, so these are left", spared)
	add(report.OpenDatabases, "every role can connect to these databases", quoted(found.Open))
	add(report.UndeclaredLogins, "these roles are not in spec.users, and can log in", quoted(found.Undeclared))
	add(report.UsersLockedOut, "these users were taken out of the spec, and can no longer log in",
		quoted(found.LockedOut))
	add(report.LockedOutSessions, "these users were taken out of the spec, and still have sessions",
		quoted(found.StillConnected))
	add(report.DefaultRightsAbsent, "default roles lack rights, which count as revoked, on objects such as these",
		found.Withheld)
	return notices
}

// Obstacle gives the warning for an error of a pass that trying again will not mend.
func Obstacle(err error) (notice report.Notice, lasting bool) {
	if !errors.Is(err, syncer.ErrStale) && !errors.Is(err, syncer.ErrLedger) {
		return notice, false
	}
	message := "users and databases are not synced: " + err.Error()
	return report.Notice{Reason: report.UsersNotSynced, Message: message, Warning: true}, true
}

func quoted(names []string) (items []string) {
	for _, name := range names {
		items = append(items, strconv.Quote(name))
	}
	return items
}
