package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// local is howdah local, in a temporary directory.
type local struct {
	dir     string
	command *exec.Cmd
	exited  chan error
}

func (l *local) create(ctx context.Context) (uri string, err error) {
	l.dir, err = os.MkdirTemp("", "howdah-demo")
	if err != nil {
		return "", err
	}
	file, err := l.exampleForThisMachine()
	if err != nil {
		return "", err
	}
	l.command, l.exited = exec.Command("bin/howdah", "local", file, "--dir", l.dir), make(chan error)
	l.command.Stdout, l.command.Stderr = os.Stdout, os.Stderr
	if err := l.command.Start(); err != nil {
		return "", err
	}
	go func() {
		_ = l.command.Wait()
		close(l.exited)
	}()
	for {
		if uri, err := l.uri("app"); err == nil {
			return uri, nil
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-l.exited:
			return "", errors.New("howdah local has exited")
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// exampleForThisMachine asks for the version that this release of Debian has.
func (l *local) exampleForThisMachine() (string, error) {
	data, err := os.ReadFile(example)
	if err != nil {
		return "", err
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/1[5-8]/bin/postgres"); len(found) > 0 {
		version := filepath.Base(filepath.Dir(filepath.Dir(found[0])))
		data = bytes.Replace(data, []byte("version: 15"), []byte("version: "+version), 1)
	}
	file := filepath.Join(l.dir, "shop.yaml")
	return file, os.WriteFile(file, data, 0o600)
}

func (l *local) uri(user string) (string, error) {
	data, err := os.ReadFile(filepath.Join(l.dir, "secrets", "shop."+user, "uri"))
	return string(data), err
}

func (l *local) killPrimary(ctx context.Context) (string, error) {
	uri, err := l.uri("postgres")
	if err != nil {
		return "", err
	}
	conn, err := pgx.Connect(ctx, uri)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	var pid int
	err = conn.QueryRow(ctx, `SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int`).Scan(&pid)
	if err != nil {
		return "", err
	}
	return fmt.Sprint("Killed the primary, process ", pid), syscall.Kill(pid, syscall.SIGKILL)
}

func (l *local) cleanUp() {
	if l.command != nil && l.command.Process != nil {
		_ = l.command.Process.Signal(os.Interrupt)
		<-l.exited
	}
	_ = os.RemoveAll(l.dir)
}
