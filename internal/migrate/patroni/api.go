package patroni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// API answers as Patroni's does.
type API struct {
	Scope string
	// ReadOnly refuses every write.
	ReadOnly bool
	// Host is nil unless the member runs from a file.
	Host Host
	// Login guards the writes of a member that has no Host.
	Login desired.Login

	agent *agent.Agent
	view  func() report.Cluster
	later *restartTimer
	// changing lets one change of the settings be decoded and judged at a time.
	changing *sync.Mutex
	showcase *showcase
}

// Host is what a member that runs from a file has besides its agent.
type Host interface {
	Profile() Profile
	// Reload rereads the file, in the background.
	Reload()
	// Restart is the agent's, with the callback that goes with it.
	Restart(ctx context.Context) error
	// NoteRestart takes the restart that is scheduled, or nil. It must not block.
	NoteRestart(*Restart)
	Settings(ctx context.Context) (Tree, error)
	// ChangeSettings stores what edit returns, or fails with store.ErrRefused.
	ChangeSettings(ctx context.Context, edit func(Tree) (Tree, error)) (Tree, error)
	// Schedule replaces the scheduled switchover, and gives the one before.
	Schedule(ctx context.Context, next *Switchover) (*Switchover, error)
}

// Profile is what the file and the store add to an agent's view.
type Profile struct {
	Access Access
	// Notices are each member's, by its name.
	Notices map[string]Notice
	// CallsVotersSync presents the voters as synchronous, not as quorum standbys.
	CallsVotersSync bool
	// MaxLag is the default limit of /readiness.
	MaxLag     ha.LSN
	Replicator string
	// Restores says that there is a restore_command.
	Restores   bool
	Switchover *Switchover
}

// Notice is what /cluster says of a member that the agents' messages do not.
type Notice struct {
	Tags           Tree     `json:"tags,omitempty"`
	PendingRestart bool     `json:"pending_restart,omitempty"`
	Restart        *Restart `json:"scheduled_restart,omitempty"`
}

// Switchover is one that is scheduled.
type Switchover struct {
	At   time.Time `json:"at"`
	From string    `json:"from"`
	To   string    `json:"to,omitempty"`
}

const defaultMaxLag = 1 << 20

func (api API) profile() Profile {
	if api.Host == nil {
		return Profile{Access: Access{Login: api.Login}, MaxLag: defaultMaxLag}
	}
	return api.Host.Profile()
}

// Routes is an agent.Config's Routes.
func (api API) Routes(a *agent.Agent, outer *http.ServeMux) {
	api.agent, api.view, api.later = a, a.Cluster, &restartTimer{}
	if api.Host != nil {
		api.later.changed = api.Host.NoteRestart
	}
	a.Register(collector{api})
	outer.Handle("/", api.withHeaders(api.allRoutes()))
}

func (api API) allRoutes() *http.ServeMux {
	api.changing = new(sync.Mutex)
	api.showcase = newShowcase()
	mux := api.viewRoutes()
	mux.HandleFunc("GET /elections", func(w http.ResponseWriter, r *http.Request) {
		history, err := api.elections(r.Context())
		respond(w, append([]report.Election{}, history...), err)
	})
	mux.HandleFunc("GET /history", func(w http.ResponseWriter, r *http.Request) {
		history, err := api.elections(r.Context())
		respond(w, describeHistory(history), err)
	})
	mux.HandleFunc("GET /config", api.fromFile(api.showSettings))
	for route, handler := range map[string]http.HandlerFunc{
		"PATCH /config": api.fromFile(api.changeSettings), "PUT /config": api.fromFile(api.changeSettings),
		"POST /switchover": api.changeLeader, "POST /failover": api.changeLeader, "DELETE /switchover": api.fromFile(api.cancelSwitchover),
		"POST /restart": api.restart, "DELETE /restart": api.cancelRestart,
		"POST /reload": api.fromFile(api.reload), "POST /reinitialize": api.reinitialize,
	} {
		mux.HandleFunc(route, api.guard(receive(handler)))
	}
	return mux
}

// Viewer serves only the routes that need nothing but a view of the cluster.
func (api API) Viewer(view func() report.Cluster) http.Handler {
	api.view, api.later = view, &restartTimer{}
	return api.withHeaders(api.viewRoutes())
}

func (api API) viewRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", api.health)
	mux.HandleFunc("OPTIONS /", api.health)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, api.view()) })
	mux.HandleFunc("GET /cluster", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, api.look().describeCluster())
	})
	return mux
}

func (api API) withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range api.profile().Access.Headers {
			w.Header().Set(name, value)
		}
		next.ServeHTTP(w, r)
	})
}

func (api API) fromFile(next http.HandlerFunc) http.HandlerFunc {
	if api.Host != nil {
		return next
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this member runs from a Postgresql resource, which holds its settings", http.StatusBadGateway)
	}
}

func (api API) look() sight {
	return sight{Cluster: api.view(), Profile: api.profile(), scope: api.Scope, restart: api.later.pending(), storeDown: api.agent != nil && api.agent.StoreDown()}
}

func (api API) elections(ctx context.Context) ([]report.Election, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return api.agent.History(ctx)
}

func respond[T any](w http.ResponseWriter, body T, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	writeJSON(w, http.StatusOK, body)
}

// refusal is an error with the code to answer it with.
type refusal struct {
	code int
	why  string
}

func (r refusal) Error() string { return r.why }

func fail(w http.ResponseWriter, err error) {
	var refused refusal
	if !errors.As(err, &refused) && errors.Is(err, store.ErrRefused) {
		refused.code = http.StatusConflict
	}
	http.Error(w, err.Error(), cmp.Or(refused.code, http.StatusServiceUnavailable))
}

func writeText(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = w.Write([]byte(text))
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
