package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/sys/pki"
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
func (p *pass) backup(ctx context.Context) (backup desired.Backup) {
	spec := p.Spec.Backup
	if spec == nil {
		return backup
	}
	backup = desired.Backup{KeepCount: int(spec.Retention.Count), KeepAge: spec.Retention.Age.Or(0), DropWAL: p.Spec.Unsafe.DropUnarchivedWAL}
	backup.StartEmpty = p.Spec.Source != nil && p.Spec.Source.Empty
	for i, s := range spec.Storages {
		backup.Storages = append(backup.Storages, p.storage(ctx, fmt.Sprintf("spec.backup.storages[%d]", i), s.Location, compile.Storage(s.Name, s.Location, p.Namespace, p.Name)))
	}
	return backup
}

// storage adds what Secrets hold. If one is missing, members keep the WAL and wait.
func (p *pass) storage(ctx context.Context, field string, location v1.Location, storage desired.Storage) desired.Storage {
	whole := true
	if s3 := location.S3; s3 != nil {
		if s3.CredentialsSecret != "" {
			var data map[string][]byte
			data, whole = p.need(ctx, field+".s3.credentialsSecret", reference{kindSecret, s3.CredentialsSecret}, hasKeys(accessKeyKey, secretKeyKey))
			text := func(key string) string { return strings.TrimSpace(compile.Password(data[key])) }
			storage.S3.AccessKey, storage.S3.SecretKey, storage.S3.SessionToken = text(accessKeyKey), text(secretKeyKey), text(sessionTokenKey)
		}
		if s3.CA != nil {
			storage.S3.CA = p.needCA(ctx, field+".s3.ca", *s3.CA)
			whole = whole && storage.S3.CA != ""
		}
	}
	if keys := location.EncryptionSecret; keys != nil {
		storage.Keys = strings.TrimPrefix(p.needKey(ctx, field+".encryptionSecret", reference{kindSecret, keys.Name}, cmp.Or(keys.Key, ageKeysKey)), "\ufeff")
		whole = whole && storage.Keys != ""
	}
	if !whole {
		return desired.Storage{Name: storage.Name, Trouble: "a Secret or ConfigMap of " + field + " is missing or unfit"}
	}
	return storage
}

// needCA gives certificates in PEM, or nothing.
func (p *pass) needCA(ctx context.Context, field string, source v1.ValueSource) string {
	from, key := sourceOf(source)
	ca := pki.Encode(pki.Certificates(p.needKey(ctx, field, from, cmp.Or(key, "ca.crt")))...)
	if ca == "" {
		p.obstruct(health.ReasonInvalidSecret, "%s: it holds no certificate in PEM", field)
	}
	return ca
}

// sourceServer gives the server of spec.source, if it has one.
func sourceServer(p *v1.Postgresql) *v1.Server {
	source := cmp.Or(p.Spec.Source, &v1.Source{})
	if source.Cluster == "" {
		return source.Server
	}
	superuser := v1.ValueSource{SecretKeyRef: &v1.KeyReference{Name: compile.SecretName(source.Cluster, desired.SuperuserName)}}
	return &v1.Server{Host: source.Cluster + "." + p.Namespace + ".svc", Username: superuser, Password: superuser, CA: &superuser}
}

// source has credentials only for as long as members need them.
func (p *pass) source(ctx context.Context) *desired.Source {
	spec := p.Spec.Source
	if spec == nil || spec.Empty {
		return nil
	}
	source := &desired.Source{Standby: spec.Standby}
	if newest := p.view.newest; newest != nil && newest.Born && !newest.Follows || newest == nil && p.Spec.Hibernate {
		return source
	}
	if spec.Import != nil {
		source.Import, source.Databases = true, spec.Import.Databases
	}
	if b := spec.Backup; b != nil {
		storage := compile.Storage("source", b.Location, cmp.Or(b.Namespace, p.Namespace), cmp.Or(b.Cluster, p.Name))
		source.Storage, source.Target = new(p.storage(ctx, "spec.source.backup", b.Location, storage)), compile.Target(b.Target)
	} else if server, ok := p.access(ctx, "spec.source.server", *sourceServer(p.Postgresql)); ok {
		source.Server = &server
	}
	return source
}
