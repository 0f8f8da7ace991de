package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

type gcsBucket struct{ handle *storage.BucketHandle }

func openGCS(g *desired.GCS) (gcsBucket, error) {
	identity, err := googleIdentity(g.Key)
	if err != nil {
		return gcsBucket{}, err
	}
	options := []option.ClientOption{
		option.WithAuthCredentials(identity),
		option.WithTelemetryDisabled(),
		storage.WithJSONReads(),
	}
	if g.Endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(g.Endpoint, "/")+"/storage/v1/"))
	}
	client, err := storage.NewClient(context.Background(), options...)
	if err != nil {
		return gcsBucket{}, err
	}
	return gcsBucket{client.Bucket(g.Bucket).Retryer(storage.WithPolicy(storage.RetryNever))}, nil
}

// googleIdentity takes only a service account's key. Other kinds of file can name a program to run.
func googleIdentity(key string) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: []string{storage.ScopeReadWrite}}
	if key == "" {
		return credentials.DetectDefault(options)
	}
	identity, err := credentials.NewCredentialsFromJSON(credentials.ServiceAccount, []byte(key), options)
	if err != nil {
		// The library's error may quote the key.
		return nil, errors.New("the credentials are not a service account's key in JSON")
	}
	return identity, nil
}

func gcsError(err error) error {
	if errors.Is(err, storage.ErrObjectNotExist) {
		return fs.ErrNotExist
	}
	if errors.Is(err, storage.ErrBucketNotExist) {
		return refusal{err}
	}
	if login, failed := errors.AsType[*auth.Error](err); failed && login.Response != nil {
		return byStatus(login.Response.StatusCode, err)
	}
	response, answered := errors.AsType[*googleapi.Error](err)
	switch {
	case !answered:
		return err
	case response.Code == http.StatusPreconditionFailed:
		return fs.ErrExist
	}
	reason := cmp.Or(response.Message, http.StatusText(response.Code))
	return byStatus(response.Code, fmt.Errorf("%d %s", response.Code, reason))
}

func (b gcsBucket) put(ctx context.Context, path string, body *upload) error {
	writer := b.handle.Object(path).If(storage.Conditions{DoesNotExist: true}).NewWriter(ctx)
	// One request, with no copy of the data.
	writer.ChunkSize = 0
	writer.ContentType = "application/octet-stream"
	writer.CRC32C = crc32.Checksum(body.data, crc32.MakeTable(crc32.Castagnoli))
	writer.SendCRC32C = true
	_, copyErr := io.Copy(writer, body)
	return gcsError(cmp.Or(writer.Close(), copyErr))
}

func (b gcsBucket) get(ctx context.Context, path string, into io.Writer) error {
	reader, err := b.handle.Object(path).NewReader(ctx)
	if err != nil {
		return gcsError(err)
	}
	return copyAndClose(into, reader)
}

func (b gcsBucket) stat(ctx context.Context, path string) error {
	_, err := b.handle.Object(path).Attrs(ctx)
	return gcsError(err)
}

func (b gcsBucket) list(ctx context.Context, folder, cursor string, each func(entry) bool) error {
	query := &storage.Query{Prefix: prefixOf(folder), Delimiter: "/", StartOffset: cursor}
	if err := query.SetAttrSelection([]string{"Name"}); err != nil {
		return err
	}
	for objects := b.handle.Objects(ctx, query); ; {
		object, err := objects.Next()
		if errors.Is(err, iterator.Done) {
			return nil
		}
		if err != nil {
			return gcsError(err)
		}
		cursor = cmp.Or(object.Name, cursor)
		name := strings.TrimPrefix(cmp.Or(object.Name, object.Prefix), prefixOf(folder))
		if name != "" && !each(entry{name, cursor}) {
			return nil
		}
	}
}

func (b gcsBucket) remove(ctx context.Context, path string) error {
	return gcsError(b.handle.Object(path).Delete(ctx))
}
