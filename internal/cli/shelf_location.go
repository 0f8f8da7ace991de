package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/input"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Location is a storage as flags name it.
type Location struct {
	// URL is s3://BUCKET/PATH, gs://BUCKET/PATH, azure://ACCOUNT/CONTAINER/PATH or a directory.
	URL      string
	Endpoint string
	KeyFile  string
	// These name Secrets in Kubernetes. Without the first, the environment is asked.
	CredentialsSecret, EncryptionSecret string
}

// ShelfAt gives the one storage at a location.
func ShelfAt(ctx context.Context, at Location, open func() (*Kubernetes, error)) (*Shelf, error) {
	shelf := &Shelf{superuser: desired.SuperuserName}
	var storage desired.Storage
	var err error
	if strings.Contains(at.URL, "://") {
		storage, shelf.resource, err = at.bucket(&secrets{ctx: ctx, open: open})
	} else {
		storage, err = at.directory()
	}
	if err != nil {
		return nil, err
	}
	if at.KeyFile != "" {
		keys, err := input.ReadFile(at.KeyFile, input.Member.Size)
		if err != nil {
			return nil, fmt.Errorf("--key-file: %w", err)
		}
		storage.Keys = strings.TrimPrefix(string(keys), "\ufeff")
	}
	shelf.storages = []desired.Storage{storage}
	return shelf, nil
}

func (at Location) directory() (desired.Storage, error) {
	if at.Endpoint+at.CredentialsSecret+at.EncryptionSecret != "" {
		return desired.Storage{}, errors.New("--endpoint and the Secrets go only with a --location that is a URL")
	}
	dir, err := filepath.Abs(at.URL)
	return desired.Storage{Dir: dir}, err
}

// bucket also gives a resource that would have its backups there, if the path ends in a namespace and a name.
func (at Location) bucket(found references) (desired.Storage, *v1.Postgresql, error) {
	location, root, err := at.parse()
	if err != nil {
		return desired.Storage{}, nil, err
	}
	storage := compile.WithSecrets("--location", location, compile.Storage("", location, "", root), found)
	if err := found.Err(); err != nil {
		return storage, nil, err
	}
	if azure := storage.Azure; azure != nil && at.CredentialsSecret == "" {
		azure.Key, azure.SASToken = os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_SAS_TOKEN")
	}
	parts := strings.Split(storage.Root, "/")
	if len(parts) < 2 {
		return storage, nil, nil
	}
	p := &v1.Postgresql{}
	p.Namespace, p.Name = parts[len(parts)-2], parts[len(parts)-1]
	location.Prefix = path.Join(parts[:len(parts)-2]...)
	p.Spec.Backup = &v1.Backup{Storages: []v1.BackupStorage{{Name: "main", Location: location}}}
	return storage, p, nil
}

func (at Location) parse() (location v1.Location, root string, err error) {
	if strings.ContainsAny(at.URL+at.Endpoint, "@?") {
		return location, "", errors.New("--location and --endpoint take no login and no query; use the environment")
	}
	if at.Endpoint != "" && !strings.HasPrefix(at.Endpoint, "http://") && !strings.HasPrefix(at.Endpoint, "https://") {
		return location, "", fmt.Errorf("--endpoint: %q is not like https://storage.example.com", at.Endpoint)
	}
	scheme, rest, _ := strings.Cut(at.URL, "://")
	first, root, _ := strings.Cut(rest, "/")
	container, withinContainer, _ := strings.Cut(root, "/")
	switch {
	case scheme == "s3" && first != "":
		location.S3 = &v1.S3{
			Bucket:            first,
			Endpoint:          at.Endpoint,
			Region:            cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
			PathStyle:         at.Endpoint != "",
			CredentialsSecret: at.CredentialsSecret,
		}
	case scheme == "gs" && first != "":
		location.GCS = &v1.GCS{Bucket: first, Endpoint: at.Endpoint, CredentialsSecret: at.CredentialsSecret}
	case scheme == "azure" && first != "" && container != "":
		root = withinContainer
		location.Azure = &v1.Azure{
			Account:           first,
			Container:         container,
			Endpoint:          at.Endpoint,
			CredentialsSecret: at.CredentialsSecret,
		}
	default:
		return location, "", fmt.Errorf("--location: %q is none of s3://BUCKET/PATH, gs://BUCKET/PATH, "+
			"azure://ACCOUNT/CONTAINER/PATH and a directory", at.URL)
	}
	if at.EncryptionSecret != "" {
		location.EncryptionSecret = &v1.KeyReference{Name: at.EncryptionSecret}
	}
	return location, root, nil
}
