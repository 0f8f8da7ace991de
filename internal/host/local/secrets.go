package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// credentials lets a password that is already in a Secret win.
func (d *directory) credentials(resource *v1.Postgresql) (map[string]compile.Credentials, error) {
	credentials := map[string]compile.Credentials{}
	for _, user := range compile.Logins(resource) {
		own := v1.PasswordSecret{KeyReference: v1.KeyReference{Name: compile.SecretName(d.Name, user.Name)}, Optional: true}
		source := cmp.Or(user.PasswordSecret, &own)
		path := d.file("secrets", source.Name, cmp.Or(source.Key, compile.PasswordKey))
		data, err := os.ReadFile(path)
		if source.Optional && errors.Is(err, os.ErrNotExist) {
			data, err = os.ReadFile(d.file("secrets", own.Name, compile.PasswordKey))
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		password := compile.Password(data)
		if password == "" && !source.Optional {
			return nil, fmt.Errorf("the passwordSecret of user %q: write the password into %s", user.Name, path)
		}
		credentials[user.Name] = compile.Credentials{Password: cmp.Or(password, compile.NewPassword())}
	}
	return credentials, nil
}

// writeSecrets shows each new Secret all at once, since scripts wait for them.
func (d *directory) writeSecrets(resource *v1.Postgresql, keys compile.Keys, credentials map[string]compile.Credentials) error {
	endpoint := compile.Endpoint{Host: host, Port: d.Port, CA: keys.Server.Trusted()}
	for _, user := range compile.Logins(resource) {
		draft, name := d.file("secret.new"), d.file("secrets", compile.SecretName(d.Name, user.Name))
		err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700), os.MkdirAll(filepath.Dir(name), 0o700))
		for key, value := range compile.SecretData(resource, user, credentials[user.Name], endpoint) {
			err = errors.Join(err, os.WriteFile(filepath.Join(draft, key), value, 0o600))
		}
		if err == nil {
			if err = unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, name, unix.RENAME_EXCHANGE); errors.Is(err, os.ErrNotExist) {
				err = os.Rename(draft, name)
			}
		}
		if err = errors.Join(err, os.RemoveAll(draft)); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}
