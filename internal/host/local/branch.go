package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Branch makes a directory beside this one for a cluster that is restored from this one's backups.
// It gets the manifest, the user's own Secrets and ConfigMaps, and a link to the claim.
func (r *Running) Branch(p *v1.Postgresql, manifest []byte) (dir, file string, err error) {
	own, err := filepath.Abs(r.Dir)
	if err != nil {
		return "", "", err
	}
	dir = filepath.Join(filepath.Dir(own), p.Name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", "", fmt.Errorf("--into: %w", err)
	}
	file = filepath.Join(dir, p.Name+".yaml")
	if err := os.WriteFile(file, manifest, 0o600); err != nil {
		return "", "", err
	}
	if err := r.copyReferences(dir); err != nil {
		return "", "", err
	}
	volume := p.Spec.Source.Backup.Volume
	if volume == nil {
		return dir, file, nil
	}
	if err := os.Mkdir(filepath.Join(dir, claimsFolder), 0o700); err != nil {
		return "", "", err
	}
	return dir, file, os.Symlink(ClaimDir(own, volume.ClaimName), ClaimDir(dir, volume.ClaimName))
}

func (r *Running) copyReferences(to string) error {
	for _, folder := range []string{"secrets", "configmaps"} {
		err := os.CopyFS(filepath.Join(to, folder), os.DirFS(filepath.Join(r.Dir, folder)))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if err := os.Chmod(filepath.Join(to, folder), 0o700); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	// The new cluster makes its own.
	for _, user := range compile.Logins(r.Resource) {
		if err := os.RemoveAll(filepath.Join(to, "secrets", compile.SecretName(r.Name, user.Name))); err != nil {
			return err
		}
	}
	return nil
}
