package compile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The keys of a storage's Secrets.
const (
	accessKeyKey    = "AWS_ACCESS_KEY_ID"
	secretKeyKey    = "AWS_SECRET_ACCESS_KEY"
	sessionTokenKey = "AWS_SESSION_TOKEN"
	azureKeyKey     = "AZURE_STORAGE_KEY"
	azureTokenKey   = "AZURE_STORAGE_SAS_TOKEN"
	googleKeyKey    = "key.json"
	ageKeysKey      = "key.txt"
)

// Check says what is wrong with the data of a Secret.
type Check func(map[string][]byte) error

// HasKeys wants text under each key.
func HasKeys(keys ...string) Check {
	return func(data map[string][]byte) error {
		for _, key := range keys {
			if text := Password(data[key]); text == "" || strings.ContainsRune(text, 0) {
				return fmt.Errorf("it needs the key %s, with text in it", key)
			}
		}
		return nil
	}
}

func hasAzureKey(data map[string][]byte) error {
	if HasKeys(azureKeyKey)(data) != nil && HasKeys(azureTokenKey)(data) != nil {
		return errors.New("it needs the key " + azureKeyKey + " or " + azureTokenKey + ", with text in it")
	}
	return nil
}

// References reads what a field of a resource refers to. It reports by itself what is missing or unfit.
type References interface {
	Secret(field, name string, check Check) (data map[string][]byte, ok bool)
	// CA gives certificates in PEM, or nothing.
	CA(field string, source v1.ValueSource) string
}

// WithSecrets adds to a storage what Secrets hold. If one is missing, members keep the WAL and wait.
func WithSecrets(field string, location v1.Location, storage desired.Storage, references References) desired.Storage {
	complete := true
	read := func(child, name string, check Check) func(key string) string {
		var data map[string][]byte
		if name != "" {
			var ok bool
			data, ok = references.Secret(field+child, name, check)
			complete = complete && ok
		}
		// Some editors begin a file with a byte order mark.
		return func(key string) string { return strings.TrimSpace(strings.TrimPrefix(Password(data[key]), "\ufeff")) }
	}
	switch {
	case location.S3 != nil:
		text := read(".s3.credentialsSecret", location.S3.CredentialsSecret, HasKeys(accessKeyKey, secretKeyKey))
		storage.S3.AccessKey = text(accessKeyKey)
		storage.S3.SecretKey = text(secretKeyKey)
		storage.S3.SessionToken = text(sessionTokenKey)
		if ca := location.S3.CA; ca != nil && complete {
			storage.S3.CA = references.CA(field+".s3.ca", *ca)
			complete = storage.S3.CA != ""
		}
	case location.Azure != nil:
		text := read(".azure.credentialsSecret", location.Azure.CredentialsSecret, hasAzureKey)
		storage.Azure.Key = text(azureKeyKey)
		storage.Azure.SASToken = text(azureTokenKey)
	case location.GCS != nil:
		text := read(".gcs.credentialsSecret", location.GCS.CredentialsSecret, HasKeys(googleKeyKey))
		storage.GCS.Key = text(googleKeyKey)
	}
	if keys := location.EncryptionSecret; keys != nil && complete {
		key := cmp.Or(keys.Key, ageKeysKey)
		storage.Keys = read(".encryptionSecret", keys.Name, HasKeys(key))(key)
		complete = storage.Keys != ""
	}
	if !complete {
		trouble := "a Secret or ConfigMap of " + field + " is missing or unfit"
		return desired.Storage{Name: storage.Name, Trouble: trouble}
	}
	return storage
}

// Backup gives the storages of a resource, with their credentials.
func Backup(p *v1.Postgresql, references References) desired.Backup {
	spec := p.Spec.Backup
	if spec == nil {
		return desired.Backup{}
	}
	backup := desired.Backup{
		KeepCount:   int(spec.Retention.Count),
		KeepAge:     spec.Retention.Age.Or(0),
		DropWAL:     p.Spec.Unsafe.DropUnarchivedWAL,
		SkipsReplay: spec.ReplayOntoCopies != nil && !*spec.ReplayOntoCopies,
		StartEmpty:  p.Spec.Source != nil && p.Spec.Source.Empty,
	}
	for i, s := range spec.Storages {
		field := fmt.Sprintf("spec.backup.storages[%d]", i)
		storage := Storage(s.Name, s.Location, p.Namespace, p.Name)
		backup.Storages = append(backup.Storages, WithSecrets(field, s.Location, storage, references))
	}
	return backup
}

// SourceStorage gives that of spec.source.backup, with its credentials.
func SourceStorage(p *v1.Postgresql, references References) *desired.Storage {
	b := p.Spec.Source.Backup
	storage := Storage("source", b.Location, cmp.Or(b.Namespace, p.Namespace), cmp.Or(b.Cluster, p.Name))
	return new(WithSecrets("spec.source.backup", b.Location, storage, references))
}
