package agent

import (
	"encoding/json"
	"net/http"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// serveUnlogged says what a change of leader would empty now.
func (a *Agent) serveUnlogged(w http.ResponseWriter, r *http.Request) {
	if a.Arbiter() {
		http.Error(w, "an arbiter has no tables", http.StatusConflict)
		return
	}
	tables, err := a.server.Unlogged(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report.Unlogged{Tables: tables})
}
