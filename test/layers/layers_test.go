// Package layers checks that the code keeps to the architecture: what each part may
// import and link, and what a stored format may be made of.
package layers

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/howdah-pg/howdah/"

// layers has the folders from the top down. A package may import those of its own layer
// and of the layers below. docs/development.md says what each is for.
var layers = [][]string{
	{"cmd"},
	{"internal/cli"},
	{"internal/host"},
	{"internal/migrate"},
	{"pkg/cluster"},
	{"internal/agent"},
	{"internal/pooler"},
	{"internal/backup"},
	{"internal/postgres"},
	{"internal/store"},
	{"internal/contract"},
	{"pkg/apis", "pkg/users", "pkg/ha", "manifests"},
	{"internal/sys"},
}

// layerOf gives the index of a package's layer, or -1 if it has none.
func layerOf(path string) int {
	holds := func(folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") }
	return slices.IndexFunc(layers, func(folders []string) bool { return slices.ContainsFunc(folders, holds) })
}

// list gives, for each package that matches a pattern, the paths in one field of go list.
func list(t *testing.T, field string, patterns ...string) map[string][]string {
	t.Helper()
	args := []string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}
	for _, pattern := range patterns {
		args = append(args, module+pattern)
	}
	out, err := exec.Command("go", args...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("list the %s of %v: %v", field, patterns, err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[paths[0]] = paths[1:]
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	for path, imports := range list(t, "Imports", "cmd/...", "internal/...", "pkg/...") {
		layer := layerOf(path)
		if layer < 0 {
			t.Errorf("%s is in no layer", path)
		}
		for _, imported := range imports {
			ours := strings.HasPrefix(imported, module)
			if ours && layerOf(imported) < layer {
				t.Errorf("%s imports %s, which is above it or in no layer", path, imported)
			}
		}
	}
}

func TestWhatEachPartLinks(t *testing.T) {
	const driver = `jackc/|lib/pq`
	for _, rule := range []struct{ part, barred, because string }{
		{"pkg/ha", `^([^/]*\.|net$|log$)`, "the protocol is free of I/O"},
		{"pkg/apis/...", driver, "other people's programs import the resources"},
		{"internal/contract/report", driver, "whoever reads a report needs no database"},
		{"internal/contract/health", `client-go/(rest|kubernetes)$`, "the judgement of health is free of I/O"},
		{"internal/pooler/...", `howdah/internal/agent`, "a pooler runs in a pod that has no agent"},
		{"internal/host/pod", `howdah/internal/migrate`, "a pod has nothing of Patroni's or Zalando's to read"},
		{"cmd/agent", `howdah/(pkg/cluster|pkg/apis)`, "an agent knows the desired state, and not the resource"},
		{"cmd/agent", `controller-runtime|client-go/kubernetes$`, "they would add to every member's memory"},
		{"cmd/supervisor", `k8s\.io|etcd|pgx|prometheus`, "it is copied into every pod, and stays small"},
	} {
		barred := regexp.MustCompile(rule.barred)
		for path, linked := range list(t, "Deps", rule.part) {
			if at := slices.IndexFunc(linked, barred.MatchString); at >= 0 {
				t.Errorf("%s links %s, but %s", path, linked[at], rule.because)
			}
		}
	}
}
