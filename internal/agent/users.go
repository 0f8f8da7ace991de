package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/monitor"
	"github.com/howdah-pg/howdah/internal/report"
	"github.com/howdah-pg/howdah/internal/usersync"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// syncedUsers is the result of the last whole pass.
type syncedUsers struct {
	term     ha.Term
	revision string
	failures []users.Failure
	notices  []report.Notice
}

// syncUsers keeps the declared roles and databases while this member leads.
func (a *Agent) syncUsers(ctx context.Context) {
	var pace usersync.Pace
	for timer := time.NewTimer(usersync.Interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-a.usersDue:
		}
		timer.Reset(usersync.Interval)
		var spec users.Spec
		pass, _ := ask(a, func() *syncedUsers {
			if a.reported.Role != report.Primary {
				return nil
			}
			spec = a.state.Users
			return &syncedUsers{term: a.reported.Term}
		})
		if pass == nil {
			continue
		}
		var result users.Result
		config, err := a.server.LocalConfig("postgres")
		var unmonitored error
		if err == nil {
			unmonitored = monitor.Admit(ctx, config)
			result, err = (&users.Server{Config: config, ManagesSelf: true}).Sync(ctx, spec)
		}
		pass.revision, pass.failures = usersync.Revision(spec), result.Failures
		timer.Reset(pace.After(result, cmp.Or(err, unmonitored)))
		a.post(func() {
			if err == nil {
				a.synced = *pass
			}
			if err := cmp.Or(err, unmonitored); err != nil && a.reported.Role == report.Primary {
				a.log(logrus.WarnLevel, "Could not sync users and databases", logrus.Fields{logrus.ErrorKey: err})
			}
		})
	}
}
