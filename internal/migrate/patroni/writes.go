package patroni

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// requestLimit is how long a change of leader or a restart is waited for.
const requestLimit = time.Minute

// badRequest names what was wrong with the keys that were read, or is nil.
func badRequest(body *section) error {
	if err := body.found.Err(); err != nil {
		return refusal{http.StatusBadRequest, err.Error()}
	}
	return nil
}

// parseSchedule takes a time in the future, in the forms of ISO 8601.
func parseSchedule(text string) (time.Time, error) {
	text = strings.Replace(strings.Replace(text, " ", "T", 1), " ", "", 1)
	for _, clock := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if _, err := time.Parse(clock, text); err == nil {
			return time.Time{}, refusal{http.StatusBadRequest, "the scheduled time needs a time zone"}
		}
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(clock+zone, text); err == nil && at.Before(time.Now()) {
				return at, refusal{http.StatusUnprocessableEntity, "the scheduled time is in the past"}
			} else if err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, refusal{http.StatusUnprocessableEntity, "the scheduled time must be written as in 2030-01-31T02:00:00+01:00"}
}

func (api API) changeLeader(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r, false)
	if err != nil {
		fail(w, err)
		return
	}
	self, failover := api.view().Self, r.URL.Path == "/failover"
	leader, schedule := body.text("leader"), body.text("scheduled_at")
	request := ha.Request{Term: self.Term, Candidate: cmp.Or(body.text("candidate"), body.text("member")), Force: failover && body.boolean("force", false)}
	switch err := badRequest(body); {
	case err != nil:
		fail(w, err)
	case failover && request.Candidate == "":
		http.Error(w, "a failover needs a candidate", http.StatusBadRequest)
	case !failover && leader == "":
		http.Error(w, "a switchover needs the name of the leader", http.StatusBadRequest)
	case leader == request.Candidate:
		http.Error(w, "the candidate is the leader", http.StatusBadRequest)
	case schedule != "" && (failover || self.Paused):
		http.Error(w, "only a switchover can be scheduled, and not in a paused cluster", http.StatusBadRequest)
	case !failover && self.Paused && request.Candidate == "":
		http.Error(w, "a switchover in a paused cluster needs a candidate", http.StatusBadRequest)
	case leader != "" && leader != self.Leader:
		http.Error(w, "leader name does not match", http.StatusPreconditionFailed)
	case schedule != "":
		api.fromFile(func(w http.ResponseWriter, r *http.Request) {
			api.schedule(w, r, schedule, Switchover{From: leader, To: request.Candidate})
		})(w, r)
	default:
		api.awaitLeader(w, r, request, self.Leader)
	}
}

func (api API) schedule(w http.ResponseWriter, r *http.Request, when string, switchover Switchover) {
	var err error
	if switchover.At, err = parseSchedule(when); err == nil && switchover.To != "" && api.look().member(switchover.To).Name == "" {
		err = refusal{http.StatusPreconditionFailed, "the candidate is not a member"}
	}
	if err == nil {
		_, err = api.Host.Schedule(r.Context(), &switchover)
	}
	if err != nil {
		fail(w, err)
		return
	}
	writeText(w, http.StatusAccepted, "Switchover scheduled")
}

func (api API) cancelSwitchover(w http.ResponseWriter, r *http.Request) {
	switch old, err := api.Host.Schedule(r.Context(), nil); {
	case err != nil:
		fail(w, err)
	case old == nil:
		http.Error(w, "no switchover is scheduled", http.StatusNotFound)
	default:
		writeText(w, http.StatusOK, "scheduled switchover deleted")
	}
}

func (api API) awaitLeader(w http.ResponseWriter, r *http.Request, request ha.Request, old string) {
	ctx, cancel := context.WithTimeout(r.Context(), requestLimit)
	defer cancel()
	verb := map[string]string{"/switchover": "switched", "/failover": "failed"}[r.URL.Path]
	switch leader, err := api.agent.Request(ctx, request); {
	case errors.Is(err, agent.ErrUnfit) && verb == "failed" && !request.Force:
		http.Error(w, err.Error()+`; "force": true overrides this, and may lose acknowledged commits`, http.StatusPreconditionFailed)
	case errors.Is(err, agent.ErrUnfit):
		http.Error(w, err.Error(), http.StatusPreconditionFailed)
	case err != nil:
		fail(w, err)
	case leader == old:
		http.Error(w, "no other member took over", http.StatusServiceUnavailable)
	case request.Candidate != "" && leader != request.Candidate:
		writeText(w, http.StatusOK, fmt.Sprintf("Changed over to %q instead of %q", leader, request.Candidate))
	default:
		writeText(w, http.StatusOK, fmt.Sprintf("Successfully %s over to %q", verb, leader))
	}
}

func (api API) changeSettings(w http.ResponseWriter, r *http.Request) {
	tree, err := api.storeSettings(r)
	respond(w, tree, err)
}

func (api API) storeSettings(r *http.Request) (Tree, error) {
	api.changing.Lock()
	defer api.changing.Unlock()
	body, err := readBody(r, false)
	if err != nil {
		return nil, err
	}
	if holdsHidden(body.tree) {
		return nil, refusal{http.StatusBadRequest, "the body holds " + hidden + " in place of a value; " +
			"read the settings again as a caller who may write"}
	}
	return api.Host.ChangeSettings(r.Context(), func(old Tree) (Tree, error) {
		tree := Merge(old, body.tree)
		if r.Method == http.MethodPut {
			tree = Merge(nil, body.tree)
		}
		settings, findings := ReadSettings(tree)
		if err := findings.Err(); err != nil {
			return nil, refusal{http.StatusBadRequest, err.Error()}
		}
		if self := api.view().Self; settings.Follows() && self.Born && !self.Follows {
			return nil, refusal{http.StatusBadRequest, "standby_cluster: unsupported: a cluster that has a primary cannot be demoted"}
		}
		for _, finding := range findings.Notable() {
			if first, _, _ := strings.Cut(finding.Key, "."); body.tree[first] != nil {
				logrus.Info(finding.String())
			}
		}
		return tree, nil
	})
}

func (api API) reload(w http.ResponseWriter, _ *http.Request) {
	api.Host.Reload()
	writeText(w, http.StatusAccepted, "reload scheduled")
}

func (api API) reinitialize(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r, true)
	if err == nil {
		force := body.boolean("force", false)
		if err = badRequest(body); err == nil {
			err = api.agent.Reinitialize(r.Context(), force)
		}
	}
	if err != nil {
		fail(w, err)
		return
	}
	writeText(w, http.StatusOK, "reinitialize started")
}
