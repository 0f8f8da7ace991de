package promtest

import (
	"encoding/json"
	"os"
	"testing"
)

// Queries gives those of the panels in a Grafana dashboard's file.
func Queries(t testing.TB, path string) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &dashboard)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatalf("%s has no queries: %v", path, err)
	}
	return queries
}
