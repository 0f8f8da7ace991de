// Package layer has the formats of a backup's streams, which docs/backup-format.md describes.
// Each is written and read in one pass, so that their size does not matter.
package layer

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// ErrMalformed is wrapped by the error about a stream that is not in its format.
var ErrMalformed = errors.New("is not in its format")

// File is a file or a directory within a data directory.
type File struct {
	Path string
	Dir  bool
	Size int64
}

// The files that a backup takes last, beside those in pg_wal.
const (
	ControlPath = "global/pg_control"
	LabelPath   = "backup_label"
	WALPath     = "pg_wal"
)

// Closes reports whether a file is one of those that come after all others, in no order. They
// belong to their own backup alone, and have no fingerprints.
func (f File) Closes() bool {
	return !f.Dir && (f.Path == ControlPath || f.Path == LabelPath || strings.HasPrefix(f.Path, WALPath+"/"))
}

// Compare gives the order of all other files: that of a walk through sorted directories.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

const directoryMark = "dir"

// WriteFile adds to a list of files.
func WriteFile(list io.Writer, file File) error {
	size := strconv.FormatInt(file.Size, 10)
	if file.Dir {
		size = directoryMark
	}
	_, err := io.WriteString(list, size+" "+file.Path+"\x00")
	return err
}

// List reads a list of files.
type List struct {
	reader *bufio.Reader
	// ahead is a file that Seek has read, and has not passed.
	ahead *File
}

// NewList reads nothing yet.
func NewList(stream io.Reader) *List { return &List{reader: bufio.NewReader(stream)} }

// Next gives io.EOF at the end.
func (l *List) Next() (File, error) {
	line, err := l.reader.ReadString(0)
	if errors.Is(err, io.EOF) && line != "" {
		return File{}, fmt.Errorf("the list of files %w", ErrMalformed)
	}
	if err != nil {
		return File{}, err
	}
	size, path, _ := strings.Cut(strings.TrimSuffix(line, "\x00"), " ")
	if size == directoryMark {
		return File{Path: path, Dir: true}, nil
	}
	bytes, err := strconv.ParseUint(size, 10, 63)
	if err != nil {
		return File{}, fmt.Errorf("the list of files %w", ErrMalformed)
	}
	return File{Path: path, Size: int64(bytes)}, nil
}

// Seek gives the first file that is not before path, or io.EOF if there is none but those that
// close the backup. It goes only forwards, and calls passed for each file that it leaves behind.
func (l *List) Seek(path string, passed func(File)) (File, error) {
	for {
		if l.ahead == nil {
			file, err := l.Next()
			if err != nil {
				return File{}, err
			}
			l.ahead = &file
		}
		if l.ahead.Closes() {
			return File{}, io.EOF
		}
		if Compare(l.ahead.Path, path) >= 0 {
			return *l.ahead, nil
		}
		passed(*l.ahead)
		l.ahead = nil
	}
}

// RunName names the item of a tar of changes that holds a file's bytes from an offset on.
func RunName(path string, offset int64) string { return path + "@" + strconv.FormatInt(offset, 10) }

// ParseRunName is the reverse of RunName.
func ParseRunName(name string) (path string, offset int64, err error) {
	at := strings.LastIndex(name, "@")
	bytes, err := strconv.ParseUint(name[at+1:], 10, 63)
	if at < 0 || err != nil {
		return "", 0, fmt.Errorf("the name %q %w", name, ErrMalformed)
	}
	return name[:at], int64(bytes), nil
}
