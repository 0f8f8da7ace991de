package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	format = 1
	host   = "127.0.0.1"
)

// directory is what lasts from one run to the next:
//
//	cluster.json         the name, version, port and keys
//	running.json         the last run's addresses, locked while it lasts
//	login                that run's NAME:PASSWORD for writes through the REST API
//	paused               what howdah pause or resume has asked of that run
//	secrets/NAME/KEY     the Secrets, whose passwords are read back
//	configmaps/NAME/KEY  the user's own
//	claims/NAME/         each claim that holds backups
//	members/NAME/        each member's data and state
//	logs/NAME.log        each member's log
//	etcd/                the store
type directory struct {
	path string
	lock *os.File
	kept
}

type kept struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Version is the latest that has been seen to serve.
	Version int32 `json:"version"`
	// Instances is the most that there have been.
	Instances int32           `json:"instances"`
	Port      int             `json:"port"`
	Keys      json.RawMessage `json:"keys"`
}

func openDirectory(path string, resource *v1.Postgresql) (*directory, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	d := &directory{path: path, kept: kept{Format: format, Name: resource.Name, Version: resource.Spec.Version}}
	d.lock, err = os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another howdah local is using %s: %w", path, err)
	}
	if err := d.keepOthersOut(); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(d.file("cluster.json"))
	if err == nil {
		err = json.Unmarshal(data, &d.kept)
	}
	switch {
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("read %s: %w", d.file("cluster.json"), err)
	case d.Format != format:
		return nil, fmt.Errorf("%s has format %d, and this program reads %d", path, d.Format, format)
	case d.Name != resource.Name:
		return nil, fmt.Errorf("metadata.name: %s holds the cluster %s", path, d.Name)
	}
	d.Instances = max(d.Instances, resource.Spec.Instances)
	return d, nil
}

func (d *directory) file(names ...string) string {
	return filepath.Join(append([]string{d.path}, names...)...)
}

// renewKeys also saves what is kept.
func (d *directory) renewKeys(resource *v1.Postgresql) (compile.Keys, error) {
	keys, err := compile.ReadKeys(d.Keys)
	if err != nil {
		return keys, err
	}
	// Nothing renews the certificates during a run, so they must outlast any run.
	tls := v1.TLS{ExtraNames: resource.Spec.TLS.ExtraNames, Lifetime: "3650d"}
	server, internal := compile.Wishes(tls, []string{"localhost", host})
	if _, err := keys.Renew(server, internal, time.Now()); err != nil {
		return keys, err
	}
	d.Keys = keys.Encode()
	return keys, d.save()
}

func (d *directory) save() error {
	data, err := json.Marshal(d.kept)
	if err != nil {
		return err
	}
	return disk.Keep(d.file("cluster.json"), data)
}
