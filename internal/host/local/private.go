package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

const (
	loginFile = "login"
	// othersWrite are the bits that let a group, or everybody, change a directory.
	othersWrite = 0o022
)

// keepOthersOut makes sure that no other user can replace what is in the directory,
// as one could who had made it first under /tmp. Others may list it, since
// everything in it is private.
func (d *directory) keepOthersOut() error {
	info, err := d.lock.Stat()
	if err != nil {
		return err
	}
	owner, self := int(info.Sys().(*syscall.Stat_t).Uid), os.Geteuid()
	// The members of root run as nobody, who therefore has the data anyway.
	own := owner == self || self == 0 && owner == nobody
	switch {
	case !own:
		return fmt.Errorf("--dir: %s belongs to user %d, who could take the cluster over; "+
			"name a new directory, or run as that user", d.path, owner)
	case info.Mode()&othersWrite == 0:
		return nil
	case info.Mode()&os.ModeSticky != 0:
		return fmt.Errorf("--dir: %s is shared with other users; name a new directory in it", d.path)
	}
	logrus.Infof("Other users can no longer write to %s", d.path)
	return d.lock.Chmod(info.Mode() &^ othersWrite)
}

// renewLogin makes the login that this run's members ask of a write. Loopback does
// not keep the machine's other users out, and the file's mode does.
func (d *directory) renewLogin() (desired.Login, error) {
	login := desired.Login{Name: "howdah", Password: rand.Text()}
	if err := disk.Keep(d.file(loginFile), []byte(login.Name+":"+login.Password+"\n")); err != nil {
		return login, fmt.Errorf("write %s: %w", d.file(loginFile), err)
	}
	return login, nil
}

// Login gives the NAME:PASSWORD for writes through the REST API. It is empty if the
// run has left none.
func (r *Running) Login() (string, error) {
	data, err := os.ReadFile(filepath.Join(r.Dir, loginFile))
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}
