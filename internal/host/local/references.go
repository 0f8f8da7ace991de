package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// claimsFolder has a directory for each claim that holds backups.
const claimsFolder = "claims"

// References is a directory's Secrets and ConfigMaps as compile.References.
type References struct {
	Dir string
	err error
}

// Err gathers what was missing or unfit.
func (r *References) Err() error { return r.err }

// InNamespace gives a copy of a resource with the namespace under which its backups are kept.
func InNamespace(resource *v1.Postgresql) *v1.Postgresql {
	resource = resource.DeepCopy()
	resource.Namespace = cmp.Or(resource.Namespace, "default")
	return resource
}

func (r *References) read(field, folder, name string, check compile.Check) (map[string][]byte, bool) {
	path := filepath.Join(r.Dir, folder, name)
	entries, err := os.ReadDir(path)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	data := map[string][]byte{}
	for _, entry := range entries {
		if err == nil {
			data[entry.Name()], err = os.ReadFile(filepath.Join(path, entry.Name()))
		}
	}
	if err == nil {
		err = check(data)
	}
	if err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("%s: %s has a file for each key: %w", field, path, err))
	}
	return data, err == nil
}

// Secret implements compile.References.
func (r *References) Secret(field, name string, check compile.Check) (map[string][]byte, bool) {
	return r.read(field, "secrets", name, check)
}

// CA implements compile.References.
func (r *References) CA(field string, source v1.ValueSource) string {
	folder, from := folderOf(source)
	key := cmp.Or(from.Key, "ca.crt")
	data, _ := r.read(field, folder, from.Name, func(data map[string][]byte) error {
		if len(pki.Certificates(string(data[key]))) == 0 {
			return fmt.Errorf("it needs the key %s, with a certificate in PEM", key)
		}
		return nil
	})
	return pki.Encode(pki.Certificates(string(data[key]))...)
}

func folderOf(source v1.ValueSource) (string, *v1.KeyReference) {
	if source.ConfigMapKeyRef != nil {
		return "configmaps", source.ConfigMapKeyRef
	}
	return "secrets", source.SecretKeyRef
}

// ClaimOf gives the name of a storage's claim, if it is on one.
func ClaimOf(storage desired.Storage) (name string, onClaim bool) {
	return strings.CutPrefix(storage.Dir, layout.StorageDir+"/")
}

// ClaimDir is the directory that stands for a claim.
func ClaimDir(dir, claim string) string { return filepath.Join(dir, claimsFolder, claim) }

// addBackups adds spec.backup and spec.source to a state.
func (d *directory) addBackups(state *desired.State, resource *v1.Postgresql) error {
	references := &References{Dir: d.path}
	resource = InNamespace(resource)
	state.Backup = compile.Backup(resource, references)
	if source := resource.Spec.Source; source != nil && source.Backup != nil {
		state.Source = &desired.Source{
			Storage: compile.SourceStorage(resource, references),
			Target:  compile.Target(source.Backup.Target),
		}
	}
	return references.err
}

// claimedStorages gives those of a state that are on claims.
func claimedStorages(state *desired.State) (all []*desired.Storage) {
	for i := range state.Backup.Storages {
		all = append(all, &state.Backup.Storages[i])
	}
	if state.Source != nil {
		all = append(all, state.Source.Storage)
	}
	return slices.DeleteFunc(all, func(storage *desired.Storage) bool { return storage.Dir == "" })
}

// makeSandbox also points the storages on claims to their directories, as the members see those.
func (d *directory) makeSandbox(state *desired.State) (sandbox, error) {
	claimed := claimedStorages(state)
	dirs := []string{d.file("members")}
	for _, storage := range claimed {
		claim, _ := ClaimOf(*storage)
		dirs = append(dirs, ClaimDir(d.path, claim))
	}
	for _, dir := range dirs {
		if err := giveToMembers(dir); err != nil {
			return sandbox{}, err
		}
	}
	where, err := newSandbox("agent", nobody, dirs...)
	if err != nil {
		return where, err
	}
	for i, storage := range claimed {
		storage.Dir = where.dirs[1+i]
	}
	return where, nil
}
