// Command image packs static programs into an image archive, and pushes archives
// to a registry, without Docker.
//
//	image NAME OUT.tar PROGRAM...
//	image push NAME ARCHIVE...
//
// The first program is the entry point, and decides the architecture. The same
// programs give the same image.
package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/sirupsen/logrus"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		logrus.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("usage: image NAME OUT.tar PROGRAM... | image push NAME ARCHIVE [ARCHIVE]")
	}
	pushing := args[0] == "push"
	if pushing {
		args = args[1:]
	}
	tag, err := name.NewTag(args[0])
	if err != nil {
		return err
	}
	if pushing {
		return push(tag, args[1:])
	}
	return pack(tag, args[1], args[2:])
}

func architectureOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", program, err)
	}
	defer file.Close()
	switch file.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	}
	return "", fmt.Errorf("%s is for %s, and images are for amd64 or arm64", program, file.Machine)
}

func pack(tag name.Tag, out string, programs []string) error {
	architecture, err := architectureOf(programs[0])
	if err != nil {
		return err
	}
	layer, err := layerOf(programs)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/" + filepath.Base(programs[0])}},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	if err != nil {
		return err
	}
	return tarball.WriteToFile(out, tag, image)
}

func layerOf(programs []string) (v1.Layer, error) {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, program := range programs {
		data, err := os.ReadFile(program)
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: filepath.Base(program), Mode: 0o755, Size: int64(len(data))})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil },
		tarball.WithCompressedCaching,
	)
}
