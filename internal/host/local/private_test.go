package local

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func TestNoOtherUserCanWriteToTheDirectory(t *testing.T) {
	for name, c := range map[string]struct {
		owner         int
		before, after os.FileMode
		want          string
	}{
		"readable":       {os.Geteuid(), 0o755, 0o755, "<nil>"},
		"writable":       {os.Geteuid(), 0o777, 0o755, "<nil>"},
		"shared":         {os.Geteuid(), 0o777 | os.ModeSticky, 0o777 | os.ModeSticky, "is shared with other users"},
		"another user's": {4242, 0o755, 0o755, "belongs to user 4242"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.Chmod(dir, c.before); err != nil {
				t.Fatal(err)
			}
			if os.Chown(dir, c.owner, -1) != nil {
				t.Skip("giving a directory away needs root")
			}
			_, err := openDirectory(dir, &v1.Postgresql{})
			info, _ := os.Stat(dir)
			if !strings.Contains(fmt.Sprint(err), c.want) || info.Mode() != os.ModeDir|c.after {
				t.Errorf("got %v and the mode %s", err, info.Mode())
			}
		})
	}
}

func TestARunThatLeftNoLoginNeedsNone(t *testing.T) {
	running, err := Find("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	if login, err := running.Login(); login != "" || err != nil {
		t.Errorf("got %q, %v", login, err)
	}
}
