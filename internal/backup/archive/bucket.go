// Package archive reads and writes the stored form of backups and WAL, which
// docs/backup-format.md describes, and decides what can be restored or removed.
package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// bucket holds files by path, and makes each request once. A missing file gives fs.ErrNotExist.
type bucket interface {
	// put gives fs.ErrExist if the file is there. A reader sees all of the file or none.
	put(ctx context.Context, path string, body *upload) error
	get(ctx context.Context, path string, into io.Writer) error
	stat(ctx context.Context, path string) error
	// list gives each name that is directly in a folder, until each says no. All but a volume
	// give the files in order. It begins at the cursor of an earlier entry, or with an empty
	// one at the start, and may then repeat some names.
	list(ctx context.Context, folder, cursor string, each func(entry) bool) error
	remove(ctx context.Context, path string) error
}

// entry is one item of a listing. The name of a folder ends in a slash.
type entry struct{ name, cursor string }

func openBucket(config desired.Storage) (bucket, error) {
	switch {
	case config.Trouble != "":
		return nil, errors.New(config.Trouble)
	case config.S3 != nil:
		return openS3(config.S3)
	case config.Azure != nil:
		return openAzure(config.Azure)
	case config.GCS != nil:
		return openGCS(config.GCS)
	}
	return volumeBucket(config.Dir), nil
}

// refusal is a storage's own no, as opposed to a storage that is away.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// IsRefusal reports whether a storage was reached, and would not do what was asked.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// byStatus tells a refusal from trouble that may pass. The status is zero if there was no answer.
func byStatus(status int, err error) error {
	mayPass := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if status >= 300 && status < 500 && !mayPass {
		return refusal{err}
	}
	return err
}

// upload is the body of a request, which tells of its progress.
type upload struct {
	data     []byte
	reader   *bytes.Reader
	advanced func()
}

func (u *upload) Read(into []byte) (int, error) {
	u.advanced()
	return u.reader.Read(into)
}

func (u *upload) Seek(offset int64, whence int) (int64, error) { return u.reader.Seek(offset, whence) }

func (u *upload) Close() error { return nil }

// download takes the body of an answer, and tells of its progress.
type download struct {
	into     *bytes.Buffer
	advanced func()
}

// largestFile is above the size of PostgreSQL's largest WAL segment.
const largestFile = 1<<30 + 1<<24

func (d download) Write(data []byte) (int, error) {
	d.advanced()
	if d.into.Len()+len(data) > largestFile {
		return 0, refusal{fmt.Errorf("it has more than %d bytes", largestFile)}
	}
	return d.into.Write(data)
}

func copyAndClose(into io.Writer, body io.ReadCloser) error {
	defer body.Close()
	_, err := io.Copy(into, body)
	return err
}

// prefixOf gives what the keys in a folder begin with. The top of a bucket has no name.
func prefixOf(folder string) string { return strings.TrimPrefix(folder+"/", "/") }
