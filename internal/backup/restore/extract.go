package restore

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
)

// digest is a file's size and CRC-32C, as the manifest has them.
type digest struct {
	size int64
	sum  uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// extract unpacks a backup, and checks each file against the manifest.
func extract(ctx context.Context, from archive.Archive, backup *archive.Backup, site job.Site, meter *job.Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// No name in the tar can lead out of these.
	data, err := os.OpenRoot(site.DataDir)
	if err != nil {
		return err
	}
	defer data.Close()
	if site.WALDir == "" {
		err = data.Mkdir("pg_wal", 0o700)
	} else {
		err = data.Symlink(site.WALDir, "pg_wal")
	}
	if err != nil {
		return err
	}
	wal, err := os.OpenRoot(path.Join(site.DataDir, "pg_wal"))
	if err != nil {
		return err
	}
	defer wal.Close()

	written := map[string]digest{}
	buffer := make([]byte, 512<<10)
	var done int64
	files := tar.NewReader(from.Stream(ctx, backup, archive.Tar))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return verify(from.Stream(ctx, backup, archive.Manifest), written, backup)
		}
		if err != nil {
			return fmt.Errorf("backup %s: %w", backup.ID, err)
		}
		root, name := data, path.Clean(header.Name)
		if inside, isWAL := strings.CutPrefix(name+"/", "pg_wal/"); isWAL {
			root, name = wal, path.Clean(inside)
		}
		if header.Typeflag == tar.TypeDir {
			err = root.MkdirAll(name, 0o700)
		} else {
			written[path.Clean(header.Name)], err = writeFile(root, name, files, buffer, func(n int) {
				done += int64(n)
				meter.Advance(done, backup.Size)
			})
		}
		if err != nil {
			return fmt.Errorf("restore %s: %w", header.Name, err)
		}
	}
}

func writeFile(root *os.Root, name string, from io.Reader, buffer []byte, wrote func(int)) (d digest, err error) {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return d, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	const stride = 16 << 20
	for {
		n, err := from.Read(buffer)
		if _, err := file.Write(buffer[:n]); err != nil {
			return d, err
		}
		if end := d.size + int64(n); end/stride > d.size/stride {
			// The disk works while the rest is unpacked, and what it has taken leaves
			// the cache to the server that may be running beside this.
			_ = unix.Fadvise(int(file.Fd()), 0, end, unix.FADV_DONTNEED)
		}
		d.size += int64(n)
		d.sum = crc32.Update(d.sum, castagnoli, buffer[:n])
		wrote(n)
		if errors.Is(err, io.EOF) {
			return d, nil
		}
		if err != nil {
			return d, err
		}
	}
}

func verify(manifest io.Reader, written map[string]digest, backup *archive.Backup) error {
	var listed struct {
		Files []struct {
			Path     string
			Encoded  string `json:"Encoded-Path"`
			Size     int64
			Checksum string
		}
	}
	if err := json.NewDecoder(manifest).Decode(&listed); err != nil {
		return fmt.Errorf("the manifest of backup %s: %w", backup.ID, err)
	}
	for _, file := range listed.Files {
		decoded, _ := hex.DecodeString(file.Encoded)
		name := file.Path + string(decoded)
		have, found := written[name]
		checksum := hex.EncodeToString(binary.NativeEndian.AppendUint32(nil, have.sum))
		if !found || have.size != file.Size || checksum != file.Checksum {
			return fmt.Errorf("%s is missing from backup %s, or is not as its manifest says", name, backup.ID)
		}
	}
	return nil
}
