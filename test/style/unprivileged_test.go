package style

import (
	"os"
	"path"
	"strings"
	"testing"
)

// Tests that pgtest.Main runs as nobody may be unable to enter the root of the checkout.
// That shows only where the checkout is private, so it is looked for here.
func TestUnprivilegedTestsStayInTheirFolder(t *testing.T) {
	unprivileged := map[string]bool{}
	var leaving []string
	for _, file := range goFiles(t) {
		source, err := os.ReadFile(root + file)
		if err != nil {
			t.Fatal(err)
		}
		switch text := string(source); {
		case strings.Contains(text, "\tpgtest.Main(m"), strings.Contains(text, "{ pgtest.Main(m"):
			unprivileged[path.Dir(file)] = path.Dir(file) != "test/style"
		case strings.HasSuffix(file, "_test.go") && strings.Contains(text, `("../`):
			leaving = append(leaving, file)
		}
	}
	if !unprivileged["test/backup"] {
		t.Fatalf("only %v run as nobody", unprivileged)
	}
	for _, file := range leaving {
		if unprivileged[path.Dir(file)] {
			t.Errorf("%s opens a file above its folder; have TestMain read it while it is root", file)
		}
	}
}
