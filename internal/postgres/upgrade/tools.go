package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// port names the sockets of the servers that run here. None of them listens on a network.
const port = 50432

// Tools run the programs of both versions, for one survey.
type Tools struct {
	Old, New supervisor.Client
	To       int
	Survey   Survey
	// Desk is a private directory with a short path, for sockets and configuration. Both supervisors see it.
	Desk string
	// Relay is the path of the supervisor's program. It is needed where the old programs are in another container.
	Relay string
}

func (t Tools) file(name string) string { return filepath.Join(t.Desk, name) }

// ownSettings keep a server that works for the upgrade from meeting clients, standbys or archives,
// and from running any job that an extension has been given.
func (t Tools) ownSettings() map[string]string {
	return map[string]string{
		"listen_addresses":          "",
		"port":                      strconv.Itoa(port),
		"unix_socket_directories":   pgtext.Identifier(t.Desk),
		"hba_file":                  t.file("hba"),
		"ident_file":                t.file("empty"),
		"ssl":                       "off",
		"logging_collector":         "off",
		"log_destination":           "stderr",
		"lc_messages":               "C",
		"archive_command":           "",
		"archive_library":           "",
		"synchronous_standby_names": "",
		"max_worker_processes":      "0",
		"max_slot_wal_keep_size":    "-1",
		"autovacuum":                "off",
		// The user's memory is of no use here, and would take long to set up at each start.
		"shared_buffers": "32MB",
		"huge_pages":     "off",
	}
}

// droppedSettings name what belongs to the running server.
var droppedSettings = []string{
	"data_directory", "external_pid_file", "primary_conninfo", "primary_slot_name", "synchronized_standby_slots",
}

// layDesk writes the one configuration that both versions get.
func (t Tools) layDesk(further map[string]string) error {
	if err := os.RemoveAll(t.Desk); err != nil {
		return err
	}
	if err := os.Mkdir(t.Desk, 0o700); err != nil {
		return err
	}
	settings := maps.Clone(t.Survey.Settings)
	maps.DeleteFunc(settings, func(name, _ string) bool { return slices.Contains(droppedSettings, name) })
	maps.Copy(settings, t.ownSettings())
	maps.Copy(settings, further)
	var config strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		config.WriteString(pgtext.Setting(name, settings[name]) + "\n")
	}
	files := map[string]string{"hba": "local all all trust\n", "empty": "", "conf": config.String()}
	for name, content := range files {
		if err := os.WriteFile(t.file(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (t Tools) serverOptions() string { return "-c config_file=" + t.file("conf") }

// site is that of the server which runs at the desk.
func (t Tools) site(version int) job.Site {
	return job.Site{RunDir: t.Desk, Port: port, Superuser: t.Survey.Superuser, Version: version}
}

// loggingIn gives a client program's arguments, after those with which it reaches a site as the superuser.
func loggingIn(site job.Site, args ...string) []string {
	login := []string{"--host=" + site.RunDir, "--port=" + strconv.Itoa(site.Port), "--username=" + site.Superuser}
	return append(login, args...)
}

// sessionOptions undo the defaults of roles and databases that would end or hinder a program's session.
func sessionOptions(version int) string {
	settings := pgtext.Unlimited(version)
	maps.Copy(settings, pgtext.Unhooked(version))
	settings["role"] = "none"
	settings["default_transaction_isolation"] = `read\ committed`
	options := "PGOPTIONS="
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		options += " -c " + name + "=" + settings[name]
	}
	return options
}

func (t Tools) run(ctx context.Context, by supervisor.Client, program string, args ...string) (string, error) {
	env := []string{sessionOptions(t.Survey.Version), "LC_MESSAGES=C", "LANGUAGE="}
	if program == "pg_upgrade" && t.relays() {
		env = append(env, supervisor.EnvRelay+"="+t.Old.RunDir)
	}
	return by.RunCommand(ctx, supervisor.Command{Program: program, Args: args, Dir: t.Desk, Env: env})
}

// checkPrograms fails unless the new programs are of the version that is wanted.
func (t Tools) checkPrograms(ctx context.Context) error {
	output, err := t.run(ctx, t.New, "pg_upgrade", "--version")
	if err != nil {
		return fmt.Errorf("run the programs of PostgreSQL %d: %w", t.To, err)
	}
	if pgtext.Major(strings.TrimPrefix(output, "pg_upgrade (PostgreSQL) ")) != t.To {
		return fmt.Errorf("the image or directory that is given for PostgreSQL %d has %s", t.To, output)
	}
	return nil
}

// initdb makes a server that pg_upgrade takes for a match of the surveyed one.
func (t Tools) initdb(ctx context.Context, by supervisor.Client, version int, dataDir string, more ...string) error {
	s := t.Survey
	args := []string{
		"--pgdata=" + dataDir, "--username=" + s.Superuser, "--wal-segsize=" + strconv.Itoa(s.SegmentMB),
		"--encoding=" + s.Encoding, "--locale=C", "--lc-collate=" + s.Collate, "--lc-ctype=" + s.Ctype,
		"--auth-local=peer", "--auth-host=reject", "--no-sync", "--no-instructions",
	}
	switch {
	case s.Checksums:
		args = append(args, "--data-checksums")
	case version >= 18:
		args = append(args, "--no-data-checksums")
	}
	output, err := t.run(ctx, by, "initdb", append(args, more...)...)
	if err != nil {
		return fmt.Errorf("initdb of PostgreSQL %d failed: %s", version, t.complaint(output, err))
	}
	return nil
}

func (t Tools) relays() bool { return t.Old.RunDir != t.New.RunDir }

// oldBinDir gives a directory in which pg_upgrade finds the old programs, or stand-ins for them.
func (t Tools) oldBinDir() (string, error) {
	if !t.relays() {
		postgres, err := supervisor.ProgramPath(t.Old.BinDir, "postgres")
		return filepath.Dir(postgres), err
	}
	dir := t.file("bin")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for _, program := range []string{"postgres", "pg_controldata", "pg_ctl", "pg_resetwal"} {
		if err := os.Symlink(t.Relay, filepath.Join(dir, program)); err != nil && !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
