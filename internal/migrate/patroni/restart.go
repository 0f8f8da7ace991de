package patroni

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

func readRestart(r *http.Request) (request Restart, err error) {
	body, err := readBody(r, true)
	if err != nil {
		return request, err
	}
	request = Restart{Role: body.text("role"), Version: body.text("postgres_version"), Pending: body.boolean("restart_pending", false)}
	if !slices.Contains([]string{"", "primary", "master", standbyLeaderRole, replicaRole}, request.Role) {
		body.refuse("role", "must be primary, standby_leader or replica")
	}
	if request.Version != "" && versionNumber(request.Version) == 0 {
		body.refuse("postgres_version", "must be written as in 17.2")
	}
	if text := body.text("timeout"); text != "" {
		if request.timeout = parseSeconds(text); request.timeout <= 0 {
			body.refuse("timeout", "must be a positive number of seconds")
		}
	}
	schedule := body.text("schedule")
	for _, key := range body.keys() {
		if !body.asked[key] {
			body.refuse(key, "is not a condition of a restart")
		}
	}
	if err = badRequest(body); err == nil && schedule != "" {
		request.Schedule, err = parseSchedule(schedule)
	}
	return request, err
}

// parseSeconds takes a number, with or without one of PostgreSQL's units.
func parseSeconds(text string) time.Duration {
	var number int32
	var unit string
	_, _ = fmt.Sscanf(text, "%d%s", &number, &unit)
	return time.Duration(number) * map[string]time.Duration{"": time.Second, "ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour}[unit]
}

func versionNumber(text string) int {
	var major, minor int
	if _, err := fmt.Sscanf(text, "%d.%d", &major, &minor); err != nil {
		return 0
	}
	return major*10000 + minor
}

func (r Restart) fits(s sight) bool {
	return (r.Role == "" || r.Role == s.describeMember().Role || r.Role == "master" && s.Self.Role == report.Primary) &&
		(r.Version == "" || s.ServerVersion < versionNumber(r.Version)) && (!r.Pending || len(s.Self.PendingRestart) > 0)
}

func (api API) restart(w http.ResponseWriter, r *http.Request) {
	request, err := readRestart(r)
	request.Started = api.look().describeMember().StartTime
	switch {
	case err != nil:
		fail(w, err)
	case request.Schedule.IsZero():
		if err := api.restartNow(r.Context(), request); err != nil {
			fail(w, err)
			return
		}
		writeText(w, http.StatusOK, "restarted successfully")
	case api.view().Self.Paused:
		http.Error(w, "a restart cannot be scheduled in a paused cluster", http.StatusInternalServerError)
	case api.later.set(request, api.restartWhenDue(request)):
		writeText(w, http.StatusAccepted, "Restart scheduled")
	default:
		http.Error(w, "another restart is already scheduled", http.StatusConflict)
	}
}

func (api API) restartNow(ctx context.Context, request Restart) error {
	if !request.fits(api.look()) {
		return errors.New("restart conditions are not satisfied")
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.timeout, requestLimit))
	defer cancel()
	if api.Host != nil {
		return api.Host.Restart(ctx)
	}
	return api.agent.Restart(ctx)
}

func (api API) restartWhenDue(request Restart) func() {
	return func() {
		err := errors.New("PostgreSQL has restarted since, or the cluster is paused")
		if now := api.look().describeMember(); now.StartTime == request.Started && !now.Pause {
			err = api.restartNow(context.Background(), request)
		}
		if err != nil {
			logrus.WithError(err).Warn("The scheduled restart was not done")
		}
	}
}

func (api API) cancelRestart(w http.ResponseWriter, _ *http.Request) {
	if !api.later.cancel() {
		http.Error(w, "no restarts are scheduled", http.StatusNotFound)
		return
	}
	writeText(w, http.StatusOK, "scheduled restart deleted")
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
	if had = t.request != nil; had {
		t.timer.Stop()
	}
	t.replace(nil)
	return had
}

func (t *restartTimer) replace(request *Restart) {
	if t.request = request; t.changed != nil {
		t.changed(request)
	}
}

func (t *restartTimer) pending() *Restart {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.request
}
