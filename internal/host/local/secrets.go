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
		name := compile.SecretName(d.Name, user.Name)
		own := v1.PasswordSecret{KeyReference: v1.KeyReference{Name: name}, Optional: true}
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

// writeSecrets writes the Secret of each user that can log in.
func (d *directory) writeSecrets(
	resource *v1.Postgresql, keys compile.Keys, credentials map[string]compile.Credentials,
) error {
	endpoint := compile.Endpoint{Host: host, Port: d.Port, CA: keys.Server.Trusted()}
	draft := d.file("secret.new")
	for _, user := range compile.Logins(resource) {
		path := d.file("secrets", compile.SecretName(d.Name, user.Name))
		writeErr := writeSecret(path, draft, compile.SecretData(resource, user, credentials[user.Name], endpoint))
		// The draft holds the old Secret after an exchange, and parts of the new one after a failure.
		removeErr := os.RemoveAll(draft)
		if err := errors.Join(writeErr, removeErr); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return nil
}

// writeSecret fills a draft directory and then puts it in place. All keys appear at once,
// since scripts wait for one and then read the others.
func writeSecret(path, draft string, data map[string][]byte) error {
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	for key, value := range data {
		if err := os.WriteFile(filepath.Join(draft, key), value, 0o600); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE)
	if errors.Is(err, os.ErrNotExist) {
		return os.Rename(draft, path)
	}
	return err
}
