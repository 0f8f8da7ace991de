package health

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The checks in this file ask whether clients are served, and will go on being served.

func hibernated(f *facts) []Finding {
	if f.resource == nil || !f.resource.Spec.Hibernate {
		return nil
	}
	return only(critical(ReasonHibernated.Because("spec.hibernate is set")))
}

// hibernationBegun leaves out a hibernation that the operator could not act on, since the
// members then go on serving.
func hibernationBegun(f *facts) []Finding {
	if !f.pass.PodsDeclared {
		return nil
	}
	return hibernated(f)
}

// leaderless gives the members' reasons for having no leader.
func leaderless(f *facts) (found []Finding) {
	if !f.needsLeader || f.leader != "" {
		return nil
	}
	for _, m := range f.heardFirst() {
		if m.Reason != "" {
			found = append(found, critical(m.cause(), m.Name))
		}
	}
	if len(found) == 0 {
		return only(critical(ReasonNoLeader.Because("no member is the primary")))
	}
	return found
}

// promotionPending finds a standby cluster that the spec has told to take writes.
func promotionPending(f *facts) []Finding {
	source := f.resource.Spec.Source
	shouldFollow := source != nil && source.Standby
	if f.leaderReport == nil || !f.follows || shouldFollow || !f.pass.PodsDeclared {
		return nil
	}
	message := cmp.Or(f.leaderReport.Message, "taking the source's last WAL")
	return only(critical(ReasonPromoting.Because(message)))
}

// demotionPending finds a cluster that takes writes, and that the spec has told to follow its source.
func demotionPending(f *facts) []Finding {
	source := f.resource.Spec.Source
	if f.leaderReport == nil || f.follows || source == nil || !source.Standby {
		return nil
	}
	return only(notice(Reason(ha.ReasonDemoting).Because(ha.Reason{Code: ha.ReasonDemoting}.String())))
}

// foreignSource finds a source that can never be followed.
func foreignSource(f *facts) []Finding {
	if f.leaderReport == nil || f.leaderReport.Reason != string(ha.ReasonForeignSource) {
		return nil
	}
	return only(warning(Reason(ha.ReasonForeignSource).Because(f.leaderReport.Message)))
}

// commitsWait finds a primary that lacks the standbys which must acknowledge a commit.
func commitsWait(f *facts) []Finding {
	if f.leaderReport == nil || f.follows || f.leaderReport.Leading.Commits {
		return nil
	}
	message := ha.Reason{Code: ha.ReasonWaitingForStandbys}.String()
	return only(critical(ReasonWaitingForStandbys.Because(message)))
}

func notPublished(f *facts) []Finding {
	if !f.unpublished {
		return nil
	}
	return only(critical(ReasonNotPublished.Becausef("the write Service does not point at %s yet", f.leader)))
}

var syncingUsers = ReasonSyncingUsers.Because("users and databases are being put in place")

// managesUsers is false in a standby cluster, whose users cannot be changed until it is promoted.
func (f *facts) managesUsers() bool { return f.leaderReport != nil && !f.follows }

func usersNotSynced(f *facts) []Finding {
	if !f.managesUsers() {
		return nil
	}
	synced := f.leaderReport.Leading.UsersRevision
	// If the spec was not acted on, there is no newer revision to wait for.
	outdated := f.pass.Revision != "" && synced != f.pass.UsersRevision
	if synced != "" && !outdated {
		return nil
	}
	return only(warning(syncingUsers))
}

// passwordMissing finds a declared user who cannot log in, since its Secret is not there.
func passwordMissing(f *facts) []Finding {
	if !f.managesUsers() || !f.pass.PasswordMissing {
		return nil
	}
	return obstacle(f)
}

func usersFailed(f *facts) (found []Finding) {
	for _, failure := range f.userFailures {
		why := ReasonUsersFailed.Becausef("%s %q: %s", failure.Kind, failure.Name, failure.Message)
		found = append(found, warning(why))
	}
	return found
}

// obstacleBeforeConnecting says why an external server has not even been tried.
func obstacleBeforeConnecting(f *facts) []Finding {
	if !f.pass.External.untried() {
		return nil
	}
	return obstacle(f)
}

func connectionFailed(f *facts) []Finding {
	trouble := f.pass.External.Trouble
	if trouble == "" {
		return nil
	}
	oneLine := strings.Join(strings.Fields(trouble), " ")
	return only(critical(ReasonConnectionFailed.Because(oneLine)))
}

func externalUsersNotSynced(f *facts) []Finding {
	server, wanted := f.pass.External, f.pass.UsersRevision
	outdated := wanted != "" && server.Revision != wanted
	if !server.untried() && !outdated {
		return nil
	}
	return only(warning(syncingUsers))
}

func paused(f *facts) []Finding {
	if !f.paused {
		return nil
	}
	return only(warning(ReasonPaused.Because("the cluster is paused")))
}

// certificateWarning is how long before its end a certificate becomes a finding.
const certificateWarning = 7 * 24 * time.Hour

func certificateExpiring(f *facts) (found []Finding) {
	margin := certificateWarning
	// A lifetime that the user chose may well be shorter than that, so only its end counts.
	if p := f.resource; p != nil && (p.Spec.TLS.Lifetime != "" || p.Spec.TLS.CALifetime != "") {
		margin = 0
	}
	for _, name := range slices.Sorted(maps.Keys(f.view.Certificates)) {
		ends := f.view.Certificates[name].UTC()
		if ends.Sub(f.view.Time) < margin {
			why := ReasonCertificateExpiring.Becausef("the certificate %s ends at %s", name, ends.Format(time.RFC3339))
			found = append(found, warning(why))
		}
	}
	return found
}
