package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// The checks in this file look at single members.

// memberInTrouble gives what each member does or waits for while the cluster has a leader.
func memberInTrouble(f *facts) (found []Finding) {
	if f.leader == "" {
		return nil
	}
	for _, m := range f.heardFirst() {
		isStandby := m.Name != f.leader && m.Role != Unknown
		// A standby cluster takes no commits, so it has no voters.
		protectsCommits := m.Streaming && (m.Voter || m.Exempt || f.follows)
		switch {
		case m.Reason == ReasonWaitingForStandbys:
			found = append(found, critical(m.cause(), m.Name))
		case m.Reason != "":
			found = append(found, warning(m.cause(), m.Name))
		case isStandby && !protectsCommits:
			found = append(found, warning(ReasonNotStreaming.Because("not a streaming voter yet"), m.Name))
		}
	}
	return found
}

// memberNotAtWork finds the members that are yet to go, and those that a rollout would wait for.
func memberNotAtWork(f *facts) (found []Finding) {
	for _, m := range f.members {
		observed := f.pass.member(m.Name)
		if !observed.Wanted {
			found = append(found, notice(ReasonScalingDown.Because(m.Name+" is yet to be removed")))
		} else if !observed.AtWork(f.leaderReport) {
			reason := cmp.Or(m.Reason, ReasonNotStreaming)
			message := cmp.Or(m.Message, "it is not a streaming voter yet")
			found = append(found, warning(reason.Because(message), m.Name))
		}
	}
	return found
}

// sidecarFailing finds what an agent cannot see of its own pod.
func sidecarFailing(f *facts) (found []Finding) {
	for _, m := range f.members {
		found = append(found, only(warning(sidecarTrouble(f.view.Pods[m.Name]), m.Name))...)
	}
	return found
}

// containerKilledForMemory finds a kill even if the container runs again.
func containerKilledForMemory(f *facts) (found []Finding) {
	for _, m := range f.members {
		for _, kill := range RecentMemoryKills(f.view.Pods[m.Name], f.view.Time) {
			found = append(found, warning(ReasonKilledForMemory.Because(kill.Notice.Message), m.Name))
		}
	}
	return found
}

// restartPending is silent while settings are refused, since a restart would spread those.
func restartPending(f *facts) (found []Finding) {
	if len(settingsRejected(f)) > 0 {
		return nil
	}
	for _, m := range f.heardFirst() {
		if len(m.PendingRestart) > 0 {
			why := ReasonPendingRestart.Because("a restart is needed for " + strings.Join(m.PendingRestart, ", "))
			found = append(found, notice(why, m.Name))
		}
	}
	return found
}

// agentNotReachable finds the members that other agents hear, and that did not answer the command line.
func agentNotReachable(f *facts) (found []Finding) {
	if len(f.view.Agents) == 0 {
		return nil
	}
	for _, m := range f.members {
		failure, silent := f.view.Silent[m.Name]
		if silent && m.Heard {
			found = append(found, notice(ReasonNotReachable.Because(failure), m.Name))
		}
	}
	return found
}

func storeUnreachable(f *facts) (found []Finding) {
	for _, m := range f.members {
		// A member that waits for the store has said so as its own reason.
		if m.StoreFailure != "" && m.Reason != ReasonWaitingForStore {
			why := ReasonStoreUnreachable.Because("the store does not answer: " + m.StoreFailure)
			found = append(found, warning(why, m.Name))
		}
	}
	return found
}

func clientsLockedOut(f *facts) []Finding {
	if f.leaderReport == nil || !f.leaderReport.WithoutRules {
		return nil
	}
	why := ReasonSettingsRejected.Because("no client is admitted, for want of valid rules: " + f.leaderReport.Rejected)
	return only(critical(why, f.leader))
}

func settingsRejected(f *facts) (found []Finding) {
	for _, r := range f.reports() {
		if r.Rejected != "" {
			found = append(found, warning(ReasonSettingsRejected.Because(r.Rejected), r.Name))
		}
	}
	return found
}

// foreignData finds the volumes that belong to another cluster. Only a person may erase those.
func foreignData(f *facts) (found []Finding) {
	for _, r := range f.reports() {
		reason := Reason(r.Reason)
		if reason == ReasonForeignData || reason == ReasonForeignRecord {
			found = append(found, warning(reason.Because(r.Message), r.Name))
		}
	}
	return found
}

// memberNotices passes on what the agents have noticed by themselves.
func memberNotices(f *facts) (found []Finding) {
	for _, r := range f.reports() {
		for _, n := range r.Notices {
			found = append(found, noticeOrWarning(n.Warning, Reason(n.Reason).Because(n.Message), r.Name))
		}
	}
	return found
}

// initdbHeldBack says why a cluster that has neither data nor a source does not run initdb.
func initdbHeldBack(f *facts) (found []Finding) {
	for _, r := range f.reports() {
		for _, n := range r.Notices {
			reason := Reason(n.Reason)
			if r.Term == f.term && reason.HoldsInitdbBack() {
				found = append(found, critical(reason.Because(n.Message)))
			}
		}
	}
	return found
}

// HoldsInitdbBack reports whether a notice of this reason keeps a new cluster from being made.
func (r Reason) HoldsInitdbBack() bool {
	return r == ReasonBackupsFound || r == ReasonStorageUnreadable
}

// copyingSource finds the members that fetch the first data of a new cluster.
func copyingSource(f *facts) (found []Finding) {
	if f.leader != "" {
		return nil
	}
	for _, r := range f.reports() {
		if !r.Born && r.Seed.Step != "" {
			found = append(found, critical(ReasonCopyingSource.Because(r.Message), r.Name))
		}
	}
	return found
}

// sourceFailed finds the members that could not fetch the first data of a new cluster.
func sourceFailed(f *facts) (found []Finding) {
	for _, r := range f.reports() {
		if !r.Born && r.Seed.Failure != "" {
			found = append(found, critical(ReasonSourceFailed.Because(r.Seed.Failure), r.Name))
		}
	}
	return found
}

// sourceFailedForAll is sourceFailed once no member has succeeded or is still trying.
// Until then the cluster may come up without a person.
func sourceFailedForAll(f *facts) []Finding {
	hopeful := func(r *report.Member) bool { return r.Seed.Step != "" || r.Born && r.Term == f.term }
	if slices.ContainsFunc(f.reports(), hopeful) {
		return nil
	}
	return sourceFailed(f)
}

// settingsOnTheirWay finds the members with data that have not applied the latest desired state.
func settingsOnTheirWay(f *facts) (found []Finding) {
	for _, m := range f.members {
		if m.report != nil && !m.Arbiter && m.report.Revision != f.pass.Revision {
			found = append(found, notice(ReasonApplyingSettings.Because(m.Name+" has yet to take the settings")))
		}
	}
	return found
}
