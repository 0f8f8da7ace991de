package local

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/howdah-pg/howdah/internal/host/standalone"
)

// nobody runs the members for root, whom PostgreSQL refuses.
const nobody = 65534

// findPostgres gives the first directory with the programs of a major version.
func findPostgres(version int32, given string) (string, error) {
	candidates := []string{given}
	if given == "" {
		candidates = filepath.SplitList(os.Getenv("PATH"))
		for _, pattern := range []string{"/usr/lib/postgresql/%d/bin", "/usr/pgsql-%d/bin", "/opt/howdah/pg%d/bin"} {
			candidates = append(candidates, fmt.Sprintf(pattern, version))
		}
	}
	for _, dir := range candidates {
		if major, _ := standalone.ProgramsVersion(dir); major == int(version) {
			return filepath.Abs(dir)
		}
	}
	return "", fmt.Errorf("spec.version: PostgreSQL %d was not found; "+
		"install it, name its programs with --bin-dir, or ask for another version", version)
}

// A sandbox holds the paths that members use, as they see them, and the user as whom they run.
type sandbox struct {
	agent, members string
	user           *syscall.Credential
	// lifeline keeps the paths valid for as long as any member has it open.
	lifeline *os.File
	close    func()
}

// newSandbox lets root's members run as nobody, though the directory or the
// programs lie below one that only root may enter. An idle process of nobody's
// holds them open, and its entries in /proc lead straight there.
func newSandbox(members string) (sandbox, error) {
	agent, err := standalone.Sibling("agent")
	if err == nil {
		err = os.MkdirAll(members, 0o700)
	}
	if err != nil || os.Geteuid() != 0 {
		return sandbox{agent: agent, members: members, close: func() {}}, err
	}
	err = filepath.WalkDir(members, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
	if err != nil {
		return sandbox{}, err
	}
	user := &syscall.Credential{Uid: nobody, Gid: nobody}
	holder := exec.Command("cat")
	holder.Dir, holder.SysProcAttr = "/", &syscall.SysProcAttr{Credential: user, Setsid: true}
	for _, dir := range []string{members, filepath.Dir(agent)} {
		open, err := os.Open(dir)
		if err != nil {
			return sandbox{}, err
		}
		defer open.Close()
		holder.ExtraFiles = append(holder.ExtraFiles, open)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return sandbox{}, err
	}
	defer reader.Close()
	holder.Stdin = reader
	if err := holder.Start(); err != nil {
		return sandbox{}, err
	}
	held := fmt.Sprintf("/proc/%d/fd/", holder.Process.Pid)
	// ExtraFiles begin at descriptor 3.
	return sandbox{
		members:  held + "3",
		agent:    held + "4/agent",
		user:     user,
		lifeline: writer,
		close: func() {
			writer.Close()
			_ = holder.Wait()
		},
	}, nil
}
