package main

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestAReloadDoesNotKillAServerThatHasNoHandlerYet(t *testing.T) {
	binDir := t.TempDir()
	client := supervisor.Client{RunDir: t.TempDir(), DataDir: t.TempDir()}
	const script = "#!/bin/sh\ncd \"$1\" || exit 0\nuntil [ -e reloaded ]; do sleep 0.01; done\n: >alive\n"
	if err := os.WriteFile(filepath.Join(binDir, "postgres"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	go func() { _ = run([]string{"serve", client.RunDir, binDir}) }()
	if err := client.Await(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Exit(t.Context()) }()
	_, startErr := client.Start(t.Context(), ha.Never, client.DataDir)
	signalErr := client.Signal(t.Context(), syscall.SIGHUP)
	writeErr := os.WriteFile(filepath.Join(client.DataDir, "reloaded"), nil, 0o600)
	if err := errors.Join(startErr, signalErr, writeErr); err != nil {
		t.Fatal(err)
	}
	wait.For(t, "the server to go on", func() error {
		_, err := os.Stat(filepath.Join(client.DataDir, "alive"))
		return err
	})
}
