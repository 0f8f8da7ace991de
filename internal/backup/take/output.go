package take

import (
	"archive/tar"
	"io"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// output writes the streams of a layer.
type output struct {
	tar      *tar.Writer
	manifest *layer.ManifestWriter
	files    io.Writer
	blocks   layer.BlockWriter
	// changes is set if the tar has runs of blocks, and not whole files.
	changes bool
	began   time.Time

	path string
	// digest is that of the tar's present item.
	digest layer.Digest
}

func newOutput(to *archive.Writer, changes bool, began time.Time) *output {
	stream := archive.Base
	if changes {
		stream = archive.Changes
	}
	return &output{
		tar:      tar.NewWriter(to.Stream(stream)),
		manifest: layer.NewManifestWriter(to.Stream(archive.Manifest)),
		files:    to.Stream(archive.Files),
		blocks:   layer.BlockWriter{Stream: to.Stream(archive.Blocks)},
		changes:  changes,
		began:    began,
	}
}

func (o *output) addDirectory(path string) error {
	if err := layer.WriteFile(o.files, layer.File{Path: path, Dir: true}); err != nil || o.changes {
		return err
	}
	return o.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o700, ModTime: o.began})
}

func (o *output) beginFile(file layer.File) error {
	o.path = file.Path
	if err := layer.WriteFile(o.files, file); err != nil || o.changes {
		return err
	}
	return o.beginItem(file.Path, file.Size)
}

// addBytes takes a part of the file. Unless the tar has changes, it must be given all, in order.
func (o *output) addBytes(data []byte, offset int64) error {
	if !o.changes || len(data) == 0 {
		return o.write(data)
	}
	name := layer.RunName(o.path, offset)
	if err := o.beginItem(name, int64(len(data))); err != nil {
		return err
	}
	if err := o.write(data); err != nil {
		return err
	}
	return o.endItem(name)
}

func (o *output) endFile() error {
	if o.changes {
		return nil
	}
	return o.endItem(o.path)
}

func (o *output) beginItem(name string, size int64) error {
	o.digest = layer.Digest{}
	return o.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: o.began})
}

func (o *output) write(data []byte) error {
	_, _ = o.digest.Write(data) // it cannot fail
	_, err := o.tar.Write(data)
	return err
}

func (o *output) endItem(name string) error {
	if err := o.tar.Flush(); err != nil {
		return err
	}
	return o.manifest.Add(name, o.digest)
}

// addClosing adds one of the files that come last.
func (o *output) addClosing(path string, data []byte) error {
	if err := o.beginFile(layer.File{Path: path, Size: int64(len(data))}); err != nil {
		return err
	}
	if err := o.addBytes(data, 0); err != nil {
		return err
	}
	return o.endFile()
}

// close ends a backup that needs the WAL of a history from start on.
func (o *output) close(control []byte, label string, start ha.LSN, history ha.History) error {
	if err := o.addClosing(layer.LabelPath, []byte(label)); err != nil {
		return err
	}
	if err := o.addClosing(layer.ControlPath, control); err != nil {
		return err
	}
	if err := o.tar.Close(); err != nil {
		return err
	}
	return o.manifest.Close(start, history)
}
