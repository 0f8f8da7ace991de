package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// primaryPoll is how often a caller that has asked for a new leader looks for one.
const primaryPoll = 20 * time.Millisecond

// LeaderChange is the body of POST /switchover and POST /failover.
type LeaderChange struct {
	// Leader is the present one, which a switchover must name.
	Leader    string `json:"leader,omitempty"`
	Candidate string `json:"candidate,omitempty"`
	// Force lets a failover lose commits.
	Force       bool   `json:"force,omitempty"`
	ScheduledAt string `json:"scheduled_at,omitempty"`
}

var (
	errCandidateLeads = BadRequest("the candidate is the leader")
	errCannotSchedule = BadRequest("only a switchover can be scheduled, and not in a paused cluster")
	errOtherLeader    = refusal{http.StatusPreconditionFailed, "leader name does not match"}
)

func readLeaderChange(body *body) LeaderChange {
	return LeaderChange{
		Leader:      body.text("leader"),
		ScheduledAt: body.text("scheduled_at"),
		Candidate:   cmp.Or(body.text("candidate"), body.text("member")),
	}
}

func (h *handlers) switchover(r *http.Request) (reply, error) {
	body, err := requiredBody(r)
	if err != nil {
		return reply{}, err
	}
	change := readLeaderChange(body)
	body.refuseUnread("a switchover takes only leader, candidate and scheduled_at")
	if err := body.err(); err != nil {
		return reply{}, err
	}
	self := h.view().Self
	switch {
	case change.Leader == "":
		return reply{}, BadRequest("a switchover needs the name of the leader")
	case change.Leader == change.Candidate:
		return reply{}, errCandidateLeads
	case self.Paused && change.ScheduledAt != "":
		return reply{}, errCannotSchedule
	case self.Paused && change.Candidate == "":
		return reply{}, BadRequest("a switchover in a paused cluster needs a candidate")
	case change.Leader != self.Leader:
		return reply{}, errOtherLeader
	case change.ScheduledAt != "":
		return h.scheduleSwitchover(r.Context(), change)
	}
	return h.changeLeader(r.Context(), self, change, "switched")
}

func (h *handlers) failover(r *http.Request) (reply, error) {
	body, err := requiredBody(r)
	if err != nil {
		return reply{}, err
	}
	change := readLeaderChange(body)
	change.Force = body.boolean("force")
	body.refuseUnread("a failover takes only candidate, leader and force")
	if err := body.err(); err != nil {
		return reply{}, err
	}
	self := h.view().Self
	switch {
	case change.Candidate == "":
		return reply{}, BadRequest("a failover needs a candidate")
	case change.Leader == change.Candidate:
		return reply{}, errCandidateLeads
	case change.ScheduledAt != "":
		return reply{}, errCannotSchedule
	case change.Leader != "" && change.Leader != self.Leader:
		return reply{}, errOtherLeader
	}
	answer, err := h.changeLeader(r.Context(), self, change, "failed")
	if codeOf(err) == http.StatusPreconditionFailed && !change.Force {
		err = fmt.Errorf(`%w; "force": true overrides this, and may lose acknowledged commits`, err)
		if h.view().Mode == ha.ModeStrict {
			err = fmt.Errorf("%w; in strict mode all commits then wait until the winner has its standbys", err)
		}
	}
	if err == nil && change.Force {
		answer.text += h.strictWarning()
	}
	return answer, err
}

// strictWarning is empty unless the commits of a new leader wait.
func (h *handlers) strictWarning() string {
	cluster := h.view()
	streaming := 0
	for _, member := range cluster.Members {
		if member.Heard && member.Streaming {
			streaming++
		}
	}
	if cluster.Mode != ha.ModeStrict || streaming >= cluster.Acks {
		return ""
	}
	way := "set spec.durability.mode to quorum"
	if h.Host != nil {
		way = `PATCH /config with {"synchronous_mode_strict": false}, and with true once standbys are back`
	}
	const warning = "\nIn strict mode all commits wait for standbys: %d needed, %d streaming. To go on alone, %s."
	return fmt.Sprintf(warning, cluster.Acks, streaming, way)
}

// leaderChangeGoesOn says whether a change of leader is still worth waiting for. It is not while the
// store is down, since a request that stood until the outage ended would strike by surprise.
func leaderChangeGoesOn(cluster *report.Cluster, callerWaits bool) bool {
	self := &cluster.Self
	if cluster.StoreFailure != "" {
		return false
	}
	if selfAtWork(cluster) || self.Reason == string(ha.ReasonElecting) {
		return true
	}
	// This member is not told what another leader is at work on, and leaves the limit to its caller.
	anotherLeads := func(p report.Peer) bool { return p.Heard && p.Name == self.Leader && p.Name != self.Name }
	return callerWaits && slices.ContainsFunc(cluster.Members, anotherLeads)
}

// changeLeader ends the term of self, and waits for the next leader. The verb is Patroni's for the route.
func (h *handlers) changeLeader(
	caller context.Context, self report.Member, change LeaderChange, verb string,
) (reply, error) {
	ctx, cancel := h.outliveCaller(caller, func(cluster *report.Cluster) bool {
		return leaderChangeGoesOn(cluster, caller.Err() == nil)
	})
	defer cancel()
	var parameters operation.Parameters = operation.Switchover{Term: self.Term, Candidate: change.Candidate}
	if change.Force {
		parameters = operation.ForcePromote{Term: self.Term, Candidate: change.Candidate}
	}
	promotesCluster := self.Follows && change.Force
	var leader string
	err := h.agent.Perform(ctx, newOperation(parameters))
	if err == nil {
		leader, err = h.awaitLeader(ctx, self.Follows && !change.Force)
	}
	switch {
	case errors.Is(err, agent.ErrUnfit):
		return reply{}, refusal{http.StatusPreconditionFailed, err.Error()}
	case err != nil:
		return reply{}, h.explainWait(ctx, err, "no new leader yet")
	case leader == self.Leader && !promotesCluster:
		return reply{}, errors.New("no other member took over")
	case change.Candidate != "" && leader != change.Candidate:
		return done(fmt.Sprintf("Changed over to %q instead of %q", leader, change.Candidate)), nil
	}
	return done(fmt.Sprintf("Successfully %s over to %q", verb, leader)), nil
}

// awaitLeader gives the name of the primary of the newest term, once there is one, or that of the
// leader of a cluster that goes on following.
func (h *handlers) awaitLeader(ctx context.Context, follows bool) (name string, err error) {
	err = retry.Until(ctx, retry.Every(primaryPoll), func() bool {
		cluster := h.view()
		for _, member := range cluster.Members {
			if member.Role == report.Primary || follows && member.Name == cluster.Self.Leader {
				name = member.Name
			}
		}
		return name != ""
	})
	return name, err
}

func (h *handlers) scheduleSwitchover(ctx context.Context, change LeaderChange) (reply, error) {
	if h.Host == nil {
		return reply{}, errNoHost
	}
	at, err := parseSchedule(change.ScheduledAt)
	if err != nil {
		return reply{}, err
	}
	if change.Candidate != "" && h.snapshot().member(change.Candidate).Name == "" {
		return reply{}, refusal{http.StatusPreconditionFailed, "the candidate is not a member"}
	}
	old, err := h.Host.Schedule(ctx, &Switchover{At: at, From: change.Leader, To: change.Candidate})
	if err != nil {
		return reply{}, err
	}
	if old != nil {
		return accepted("Switchover scheduled, in place of the one at " + old.At.Format(time.RFC3339)), nil
	}
	return accepted("Switchover scheduled"), nil
}

func (h *handlers) cancelSwitchover(r *http.Request) (reply, error) {
	old, err := h.Host.Schedule(r.Context(), nil)
	if err != nil {
		return reply{}, err
	}
	if old == nil {
		return reply{}, refusal{http.StatusNotFound, "no switchover is scheduled"}
	}
	return done("scheduled switchover deleted"), nil
}
