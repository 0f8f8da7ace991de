// Package api is the HTTP API of a member's agent: its routes, who may call them, and a client.
//
// The routes that Patroni also has answer as Patroni's do, so that load balancers and tools
// keep working. What the settings behind /config mean is left to the Host.
package api

import (
	"context"
	"net/http"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/runner"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Server says how one member serves the API.
type Server struct {
	// Scope is the cluster's name.
	Scope string
	// ReadOnly refuses every write.
	ReadOnly bool
	// Host is nil unless the member runs from a file.
	Host Host
	// Backups is nil in a pod.
	Backups Backups
	// Login guards the writes of a member that has no Host.
	Login desired.Login
}

// Agent is what the routes need of an agent.Agent.
type Agent interface {
	Cluster() report.Cluster
	StoreDown() bool
	History(ctx context.Context) ([]report.Election, error)
	// Perform carries out an operation for which the caller waits.
	Perform(ctx context.Context, o operation.Operation) error
	// Runner takes an operation that must outlast its request.
	Runner() *runner.Runner
}

// handlers answer the requests to one Server.
type handlers struct {
	Server
	// agent is nil in a Viewer.
	agent    Agent
	view     func() report.Cluster
	settings *settingsAccess
}

func (s Server) handlersFor(member Agent) *handlers {
	return &handlers{Server: s, agent: member, view: member.Cluster, settings: newSettingsAccess()}
}

// Routes adds every route to an agent's, and Patroni's metrics to its metrics.
// It is an agent.Config's Routes.
func (s Server) Routes(member *agent.Agent, outer *http.ServeMux) {
	h := s.handlersFor(member)
	member.Register(collector{handlers: h, member: member})
	outer.Handle("/", h.allRoutes())
}

// Handler serves every route.
func (s Server) Handler(member Agent) http.Handler {
	return s.handlersFor(member).allRoutes()
}

// Viewer serves only the routes that need nothing but a view of the cluster.
func (s Server) Viewer(view func() report.Cluster) http.Handler {
	h := &handlers{Server: s, view: view}
	return h.withHeaders(h.viewRoutes())
}

func (h *handlers) viewRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", h.health)
	mux.HandleFunc("OPTIONS /", h.health)
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, h.view())
	})
	mux.HandleFunc("GET /cluster", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, h.snapshot().describeCluster())
	})
	return mux
}

func (h *handlers) allRoutes() http.Handler {
	mux := h.viewRoutes()
	mux.HandleFunc("GET /elections", func(w http.ResponseWriter, r *http.Request) {
		history, err := h.agent.History(r.Context())
		respond(w, append([]report.Election{}, history...), err)
	})
	mux.HandleFunc("GET /history", func(w http.ResponseWriter, r *http.Request) {
		history, err := h.agent.History(r.Context())
		respond(w, describeHistory(history), err)
	})
	mux.HandleFunc("GET /config", h.needsHost(h.showSettings))
	mux.HandleFunc("GET /backups", h.needsBackups(h.showBackups))

	writes := map[string]http.HandlerFunc{
		"PATCH /config":      h.needsHost(h.changeSettings),
		"PUT /config":        h.needsHost(h.changeSettings),
		"POST /reload":       h.needsHost(h.reload),
		"POST /switchover":   replying(h.switchover),
		"DELETE /switchover": h.needsHost(replying(h.cancelSwitchover)),
		"POST /failover":     replying(h.failover),
		"POST /restart":      replying(h.restart),
		"DELETE /restart":    replying(h.cancelRestart),
		"POST /reinitialize": replying(h.reinitialize),
		"POST /backup":       h.needsBackups(h.asking(readBackup)),
		"POST /restore":      h.needsBackups(h.asking(readRestore)),
		"DELETE /restore":    h.needsBackups(replying(h.cancelRestore)),
	}
	for route, handler := range writes {
		mux.HandleFunc(route, h.guard(receive(handler)))
	}
	return h.withHeaders(mux)
}

func (h *handlers) withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range h.profile().Access.Headers {
			w.Header().Set(name, value)
		}
		next.ServeHTTP(w, r)
	})
}
