package local

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/howdah-pg/howdah/internal/host/standalone"
)

// nobody runs the members for root, whom PostgreSQL refuses.
const nobody = 65534

func findPostgres(version int32, given string) (string, error) {
	if dir, found := findPrograms(int(version), given); found {
		return dir, nil
	}
	return "", fmt.Errorf("spec.version: PostgreSQL %d was not found; "+
		"install it, name its programs with --bin-dir, or ask for another version", version)
}

// findPrograms gives the first directory with those of a major version.
func findPrograms(version int, given string) (dir string, found bool) {
	candidates := []string{given}
	if given == "" {
		candidates = filepath.SplitList(os.Getenv("PATH"))
		for _, pattern := range []string{"/usr/lib/postgresql/%d/bin", "/usr/pgsql-%d/bin", "/opt/howdah/pg%d/bin"} {
			candidates = append(candidates, fmt.Sprintf(pattern, version))
		}
	}
	for _, dir := range candidates {
		if major, _ := standalone.ProgramsVersion(dir); major == version {
			dir, err := filepath.Abs(dir)
			return dir, err == nil
		}
	}
	return "", false
}

// A sandbox holds the paths that one of Howdah's programs uses, as it sees them, and the user as whom it runs.
type sandbox struct {
	program string
	dirs    []string
	user    *syscall.Credential
	// lifeline keeps the paths valid for as long as any process has it open.
	lifeline *os.File
	close    func()
}

// giveToMembers makes a directory, and gives all in it to the user as whom root's members run.
func giveToMembers(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil || os.Geteuid() != 0 {
		return err
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
}

// newSandbox lets root's programs run as another user, though the directories or the
// programs lie below one that only root may enter. An idle process of that user's
// holds them open, and its entries in /proc lead straight there.
func newSandbox(name string, uid uint32, dirs ...string) (sandbox, error) {
	program, err := standalone.Sibling(name)
	if err != nil || os.Geteuid() != 0 {
		return sandbox{program: program, dirs: dirs, close: func() {}}, err
	}
	user := &syscall.Credential{Uid: uid, Gid: nobody}
	holder := exec.Command("cat")
	holder.Dir, holder.SysProcAttr = "/", &syscall.SysProcAttr{Credential: user, Setsid: true}
	for _, dir := range slices.Concat(dirs, []string{filepath.Dir(program)}) {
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
	var held []string
	for i := range holder.ExtraFiles {
		// ExtraFiles begin at descriptor 3.
		held = append(held, fmt.Sprintf("/proc/%d/fd/%d", holder.Process.Pid, 3+i))
	}
	return sandbox{
		dirs:     held[:len(dirs)],
		program:  held[len(dirs)] + "/" + name,
		user:     user,
		lifeline: writer,
		close: func() {
			writer.Close()
			_ = holder.Wait()
		},
	}, nil
}
