// Package layers checks what each part may link.
package layers

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImports(t *testing.T) {
	const module = "github.com/howdah-pg/howdah/"
	for part, barred := range map[string]string{
		"pkg/ha": `^([^/]*\.|net$|log$)`,
		"cmd/agent": `howdah/(pkg/cluster|pkg/apis|internal/contract/compile)|controller-runtime|` +
			`client-go/kubernetes$`,
		"cmd/supervisor": `k8s\.io|etcd|pgx|prometheus`,
	} {
		out, err := exec.Command("go", "list", "-f", `{{join .Deps "\n"}}`, module+part).Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("list what %s imports: %v", part, err)
		}
		pattern := regexp.MustCompile(barred)
		for path := range strings.FieldsSeq(string(out)) {
			if pattern.MatchString(path) {
				t.Errorf("%s links %s", part, path)
			}
		}
	}
}
