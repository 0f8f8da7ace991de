package local

import (
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/host/local"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestOtherUsersOfTheMachineAreKeptOut(t *testing.T) {
	howdah, example := build(t)
	dir := t.TempDir()
	file := write(t, strings.Replace(example, "instances: 3", "instances: 1", 1))
	defer start(t, exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", pgtest.Pick(t, 0)))()
	running, err := local.Find(dir)
	if err != nil {
		t.Fatal(err)
	}
	api := "http://" + running.Members[0].API

	for _, path := range []string{"/switchover", "/failover", "/restart", "/reinitialize"} {
		response, err := http.Post(api+path, "application/json", strings.NewReader("{}"))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			t.Errorf("POST %s without the login gives %s", path, response.Status)
		}
	}
	restart := exec.Command(howdah, "restart", "--yes", "--agent", api, "--login-file", filepath.Join(dir, "login"))
	if out, err := restart.CombinedOutput(); err != nil {
		t.Errorf("a restart with the login gives %v: %s", err, out)
	}

	uri, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop.postgres", "uri"))
	config, err := pgx.ParseConfig(string(uri))
	if err != nil {
		t.Fatal(err)
	}
	config.Password = ""
	if conn, err := pgx.ConnectConfig(t.Context(), config); err == nil {
		conn.Close(t.Context())
		t.Error("the superuser logs in without a password")
	}

	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || info.Mode()&fs.ModePerm&^0o700 != 0 {
			t.Errorf("%s is not private: %v, %v", entry.Name(), info, err)
		}
	}
}
