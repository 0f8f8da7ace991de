package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The keys of a storage's Secrets.
const (
	accessKeyKey    = "AWS_ACCESS_KEY_ID"
	secretKeyKey    = "AWS_SECRET_ACCESS_KEY"
	sessionTokenKey = "AWS_SESSION_TOKEN"
	ageKeysKey      = "key.txt"
)

// backup gives the storages with their credentials.
func (p *pass) backup() desired.Backup {
	spec := p.Spec.Backup
	if spec == nil {
		return desired.Backup{}
	}
	backup := desired.Backup{
		KeepCount:  int(spec.Retention.Count),
		KeepAge:    spec.Retention.Age.Or(0),
		DropWAL:    p.Spec.Unsafe.DropUnarchivedWAL,
		StartEmpty: p.Spec.Source != nil && p.Spec.Source.Empty,
	}
	for i, s := range spec.Storages {
		field := fmt.Sprintf("spec.backup.storages[%d]", i)
		storage := compile.Storage(s.Name, s.Location, p.Namespace, p.Name)
		backup.Storages = append(backup.Storages, p.withSecrets(field, s.Location, storage))
	}
	return backup
}

// withSecrets adds to a storage what Secrets hold. If one is missing, members keep the WAL and wait.
func (p *pass) withSecrets(field string, location v1.Location, storage desired.Storage) desired.Storage {
	unusable := desired.Storage{
		Name:    storage.Name,
		Trouble: "a Secret or ConfigMap of " + field + " is missing or unfit",
	}
	s3 := location.S3
	if s3 != nil && s3.CredentialsSecret != "" {
		secret := secretNamed(s3.CredentialsSecret)
		data, ok := p.need(field+".s3.credentialsSecret", secret, hasKeys(accessKeyKey, secretKeyKey))
		if !ok {
			return unusable
		}
		text := func(key string) string { return strings.TrimSpace(compile.Password(data[key])) }
		storage.S3.AccessKey = text(accessKeyKey)
		storage.S3.SecretKey = text(secretKeyKey)
		storage.S3.SessionToken = text(sessionTokenKey)
	}
	if s3 != nil && s3.CA != nil {
		storage.S3.CA = p.needCA(field+".s3.ca", *s3.CA)
		if storage.S3.CA == "" {
			return unusable
		}
	}
	if keys := location.EncryptionSecret; keys != nil {
		text := p.needKey(field+".encryptionSecret", secretNamed(keys.Name), cmp.Or(keys.Key, ageKeysKey))
		// Some editors begin a file with a byte order mark.
		storage.Keys = strings.TrimPrefix(text, "\ufeff")
		if storage.Keys == "" {
			return unusable
		}
	}
	return storage
}

// sourceServer gives the server of spec.source, if it has one.
func sourceServer(p *v1.Postgresql) *v1.Server {
	source := cmp.Or(p.Spec.Source, &v1.Source{})
	if source.Cluster == "" {
		return source.Server
	}
	secret := compile.SecretName(source.Cluster, desired.SuperuserName)
	superuser := v1.ValueSource{SecretKeyRef: &v1.KeyReference{Name: secret}}
	return &v1.Server{
		Host:     source.Cluster + "." + p.Namespace + ".svc",
		Username: superuser,
		Password: superuser,
		CA:       &superuser,
	}
}

// source has credentials only for as long as members need them.
func (p *pass) source() *desired.Source {
	spec := p.Spec.Source
	if spec == nil || spec.Empty {
		return nil
	}
	source := &desired.Source{Standby: spec.Standby}
	if !p.view.needsSource(p.Postgresql) {
		return source
	}
	if spec.Import != nil {
		source.Import, source.Databases = true, spec.Import.Databases
	}
	if b := spec.Backup; b != nil {
		storage := compile.Storage("source", b.Location, cmp.Or(b.Namespace, p.Namespace), cmp.Or(b.Cluster, p.Name))
		source.Storage = new(p.withSecrets("spec.source.backup", b.Location, storage))
		source.Target = compile.Target(b.Target)
		return source
	}
	if server, ok := p.needServer("spec.source.server", *sourceServer(p.Postgresql)); ok {
		source.Server = &server
	}
	return source
}

// needsSource reports whether the members have yet to get their data, or follow the source.
func (v *view) needsSource(p *v1.Postgresql) bool {
	if v.newest == nil {
		return !p.Spec.Hibernate
	}
	return !v.newest.Born || v.newest.Follows
}
