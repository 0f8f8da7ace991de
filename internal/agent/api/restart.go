package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Restart is the body of POST /restart. Its conditions are judged when it is due.
type Restart struct {
	Schedule time.Time `json:"schedule"`
	Role     string    `json:"role,omitempty"`
	// Version restarts only a server that is older.
	Version string `json:"postgres_version,omitempty"`
	Pending bool   `json:"restart_pending,omitempty"`
	// Started is when the server started that is to be restarted.
	Started string `json:"postmaster_start_time,omitempty"`

	timeout time.Duration
}

var restartRoles = []string{"", primaryRole, "master", standbyLeaderRole, replicaRole}

func readRestart(r *http.Request) (Restart, error) {
	body, err := optionalBody(r)
	if err != nil {
		return Restart{}, err
	}
	request := Restart{
		Role:    body.text("role"),
		Version: body.text("postgres_version"),
		Pending: body.boolean("restart_pending"),
	}
	if !slices.Contains(restartRoles, request.Role) {
		body.refuse("role", "must be primary, standby_leader or replica")
	}
	if request.Version != "" && versionNumber(request.Version) == 0 {
		body.refuse("postgres_version", "must be written as in 17.2")
	}
	if text := body.text("timeout"); text != "" {
		request.timeout = parseSeconds(text)
		if request.timeout <= 0 {
			body.refuse("timeout", "must be a positive number of seconds")
		}
	}
	schedule := body.text("schedule")
	body.refuseUnread("is not a condition of a restart")
	if err := body.err(); err != nil {
		return Restart{}, err
	}
	if schedule != "" {
		request.Schedule, err = parseSchedule(schedule)
	}
	return request, err
}

var timeUnits = map[string]time.Duration{
	"":    time.Second,
	"ms":  time.Millisecond,
	"s":   time.Second,
	"min": time.Minute,
	"h":   time.Hour,
}

// parseSeconds takes a number, with or without one of PostgreSQL's units.
func parseSeconds(text string) time.Duration {
	var number int32
	var unit string
	_, _ = fmt.Sscanf(text, "%d%s", &number, &unit)
	return time.Duration(number) * timeUnits[unit]
}

func versionNumber(text string) int {
	var major, minor int
	if _, err := fmt.Sscanf(text, "%d.%d", &major, &minor); err != nil {
		return 0
	}
	return major*10000 + minor
}

func (r Restart) fits(s snapshot) bool {
	isMaster := r.Role == "master" && s.Self.Role == report.Primary
	hasRole := r.Role == "" || r.Role == s.describeMember().Role || isMaster
	isOlder := r.Version == "" || s.ServerVersion < versionNumber(r.Version)
	isPending := !r.Pending || len(s.Self.PendingRestart) > 0
	return hasRole && isOlder && isPending
}

func (h *handlers) restart(r *http.Request) (reply, error) {
	request, err := readRestart(r)
	if err != nil {
		return reply{}, err
	}
	request.Started = h.snapshot().describeMember().StartTime
	switch {
	case request.Schedule.IsZero():
		return done("restarted successfully"), h.restartNow(r.Context(), request)
	case h.view().Self.Paused:
		return reply{}, refusal{http.StatusInternalServerError, "a restart cannot be scheduled in a paused cluster"}
	case h.later.set(request, h.restartWhenDue(request)):
		return accepted("Restart scheduled"), nil
	}
	return reply{}, refusal{http.StatusConflict, "another restart is already scheduled"}
}

func (h *handlers) restartNow(ctx context.Context, request Restart) error {
	if !request.fits(h.snapshot()) {
		return errors.New("restart conditions are not satisfied")
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.timeout, requestLimit))
	defer cancel()
	if h.Host != nil {
		return h.Host.Restart(ctx)
	}
	return h.agent.Restart(ctx)
}

func (h *handlers) restartWhenDue(request Restart) func() {
	return func() {
		err := errors.New("PostgreSQL has restarted since, or the cluster is paused")
		if now := h.snapshot().describeMember(); now.StartTime == request.Started && !now.Pause {
			err = h.restartNow(context.Background(), request)
		}
		if err != nil {
			logrus.WithError(err).Warn("The scheduled restart was not done")
		}
	}
}

func (h *handlers) cancelRestart(*http.Request) (reply, error) {
	if !h.later.cancel() {
		return reply{}, refusal{http.StatusNotFound, "no restarts are scheduled"}
	}
	return done("scheduled restart deleted"), nil
}

// restartTimer holds one scheduled restart, for as long as the process lives.
type restartTimer struct {
	mutex   sync.Mutex
	request *Restart
	timer   *time.Timer
	// changed, if not nil, is told of each new request, and of none.
	changed func(*Restart)
}

func (t *restartTimer) set(request Restart, run func()) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.request != nil {
		return false
	}
	t.replace(&request)
	t.timer = time.AfterFunc(time.Until(request.Schedule), func() {
		if t.pending() == &request && t.cancel() {
			run()
		}
	})
	return true
}

func (t *restartTimer) cancel() (had bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	had = t.request != nil
	if had {
		t.timer.Stop()
	}
	t.replace(nil)
	return had
}

func (t *restartTimer) replace(request *Restart) {
	t.request = request
	if t.changed != nil {
		t.changed(request)
	}
}

func (t *restartTimer) pending() *Restart {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.request
}
