package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// forcePatience is how long a member has to begin its forced promotion.
const forcePatience = time.Minute

const (
	noSuchMember  = "there is no such member"
	noSuchStandby = "no such standby is running that may lead"
	noLeader      = "there is no leader, so this member's data may be needed"
)

// whyNoStandby says why a request that is meant for a standby cannot name a member, if that is so.
func (v *view) whyNoStandby(m *member) string {
	switch {
	case m == nil:
		return noSuchMember
	case m == v.leader():
		return m.name + " is the leader"
	case m.aside != nil:
		return m.name + " is set aside for the online upgrade"
	case seesNoData(m):
		return "no member has any data"
	}
	return ""
}

func mayLead(p *v1.Postgresql, m *member) bool {
	neverLeads := func(s v1.Member) bool { return s.Ordinal == ordinalOf(m.name) && s.NeverLead }
	return !m.arbiter && !slices.ContainsFunc(p.Spec.Members, neverLeads)
}

func judgeSwitchover(p *pass, receipt *v1.RequestStatus) string {
	v := &p.view
	candidates := v.all()
	anyone := subjectOf(*receipt) == v1.AnyMember
	if !anyone {
		named := v.named(subjectOf(*receipt))
		if refusal := v.whyNoStandby(named); refusal != "" {
			return refusal
		}
		candidates = []*member{named}
	}
	leader := v.leader()
	if leader == nil {
		return noLeader
	}
	candidates = slices.DeleteFunc(candidates, func(m *member) bool {
		return !mayLead(p.Postgresql, m) || m.report == nil || !v.asStandby(m).Streaming
	})
	if len(candidates) == 0 {
		return noSuchStandby
	}
	hasRoom := func(m *member) bool { return !m.gives(health.Reason(ha.ReasonLowDisk)) }
	if anyone && hasRoom(leader) && !slices.ContainsFunc(candidates, hasRoom) {
		return "every standby that could lead is short of disk; name one to move there all the same"
	}
	if anyone && !slices.ContainsFunc(candidates, func(m *member) bool { return m.sortsLike(leader) }) {
		return "every standby that could lead would sort text differently; name one to move there all the same"
	}
	receipt.Term = int64(v.newest.Term)
	return ""
}

func switchoverOf(_ *pass, receipt v1.RequestStatus) operation.Parameters {
	switchover := operation.Switchover{Term: ha.Term(receipt.Term)}
	if subjectOf(receipt) != v1.AnyMember {
		switchover.Candidate = subjectOf(receipt)
	}
	return switchover
}

func judgeForcePromote(p *pass, receipt *v1.RequestStatus) string {
	m := p.view.named(subjectOf(*receipt))
	follows := p.view.newest != nil && p.view.newest.Follows
	if follows && p.Spec.Source != nil && p.Spec.Source.Standby {
		return "this would promote a standby cluster, so spec.source.standby must be cleared first"
	}
	promotesCluster := follows && m != nil
	if refusal := p.view.whyNoStandby(m); refusal != "" && !promotesCluster {
		return refusal
	}
	if !mayLead(p.Postgresql, m) || m.report == nil {
		return noSuchStandby
	}
	receipt.Term = int64(p.view.newest.Term)
	receipt.Expires = stamp(p.now.Add(forcePatience))
	return ""
}

func forcePromoteOf(_ *pass, receipt v1.RequestStatus) operation.Parameters {
	return operation.ForcePromote{Term: ha.Term(receipt.Term), Candidate: subjectOf(receipt)}
}

func judgeReplace(p *pass, receipt *v1.RequestStatus) string {
	m := p.view.named(subjectOf(*receipt))
	if refusal := p.view.whyNoStandby(m); refusal != "" {
		return refusal
	}
	if p.view.leader() == nil {
		return noLeader
	}
	if p.Spec.Storage.HostPath != nil && !m.arbiter {
		return "its data is in spec.storage.hostPath, which the operator cannot erase; " +
			"remove the member's directory on its node, and delete its pod, by force if the node is gone"
	}
	receipt.Discard = m.objectUIDs()
	return ""
}

// objectUIDs gives those of a member's pod and claims.
func (m *member) objectUIDs() []types.UID {
	var uids []types.UID
	if m.pod != nil {
		uids = append(uids, m.pod.UID)
	}
	for _, claim := range m.claims {
		uids = append(uids, claim.UID)
	}
	return uids
}

func replaceOf(_ *pass, receipt v1.RequestStatus) operation.Parameters {
	replace := operation.Replace{Member: subjectOf(receipt)}
	for _, uid := range receipt.Discard {
		replace.Objects = append(replace.Objects, string(uid))
	}
	return replace
}

// replaceMember deletes the very pod and claims that a running replacement names.
func (p *pass) replaceMember(ctx context.Context) error {
	_, replace, running := operation.Find[operation.Replace](p.view.operations.ledger.Running())
	m := p.view.named(replace.Member)
	if !running || m == nil {
		return nil
	}
	var failures []error
	holdsDiscardedClaim := false
	for _, claim := range m.claims {
		if !replace.Discards(string(claim.UID)) {
			continue
		}
		holdsDiscardedClaim = true
		if claim.DeletionTimestamp == nil {
			failures = append(failures, p.client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}))
		}
	}
	if err := errors.Join(failures...); err != nil || m.pod == nil {
		return err
	}
	// A later pod that has been placed on a node would keep the old claim from going.
	keepsClaim := holdsDiscardedClaim && m.pod.Spec.NodeName != ""
	if !replace.Discards(string(m.pod.UID)) && !keepsClaim {
		return nil
	}
	if replace.Orderly {
		return p.deleteExactly(ctx, m.pod)
	}
	// Its node may be gone, and would never confirm a graceful deletion.
	return p.client.Delete(ctx, m.pod, client.Preconditions{UID: &m.pod.UID}, client.GracePeriodSeconds(0))
}

func judgeRestart(p *pass, receipt *v1.RequestStatus) string {
	named := p.view.named(subjectOf(*receipt))
	if named == nil && subjectOf(*receipt) != v1.AllMembers {
		return noSuchMember
	}
	for _, m := range p.view.members {
		isMeant := named == nil || named.name == m.name
		if isMeant && m.report != nil && m.report.Started != "" {
			receipt.Restart = append(receipt.Restart, m.report.Started)
		}
	}
	if len(receipt.Restart) == 0 {
		return "no such PostgreSQL is running"
	}
	return ""
}

func restartOf(_ *pass, receipt v1.RequestStatus) operation.Parameters {
	restart := operation.Restart{Postmasters: receipt.Restart}
	if subjectOf(receipt) != v1.AllMembers {
		restart.Member = subjectOf(receipt)
	}
	return restart
}

// restartAsked reports whether a running restart is to end a member's postmaster.
func (v *view) restartAsked(m *member) bool {
	_, restart, running := operation.Find[operation.Restart](v.operations.ledger.Running())
	return running && m.report != nil && restart.Ends(m.report.Started)
}

func judgeRotate(p *pass, _ *v1.RequestStatus) string {
	if len(usersToRotate(p.Postgresql)) == 0 {
		return "there is no such user with a generated password"
	}
	return ""
}

func usersToRotate(p *v1.Postgresql) []string {
	var names []string
	for _, user := range compile.Logins(p) {
		if user.PasswordSecret == nil && compile.RotationAsked(p, user.Name) {
			names = append(names, user.Name)
		}
	}
	return names
}

func rotateOf(p *pass, receipt v1.RequestStatus) operation.Parameters {
	return operation.Rotate{Users: usersToRotate(p.Postgresql), Request: receipt.Value}
}

// rotationAsked gives the request for which a user's password is to be replaced, if there is
// one. The users are decided before the ledger is advanced, so a Pending rotation counts too.
func (v *view) rotationAsked(user string) (request string) {
	for _, o := range v.operations.ledger.Operations {
		rotate, isRotate := o.Parameters.(operation.Rotate)
		if isRotate && v.operations.standing[o.ID] && !o.Ended() && slices.Contains(rotate.Users, user) {
			return rotate.Request
		}
	}
	return ""
}
