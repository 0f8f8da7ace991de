package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

func fromServer(ctx context.Context, j job.Job, meter *job.Meter) error {
	s, err := newScratch(j.Site)
	if err != nil {
		return err
	}
	defer s.close()
	source := j.Source.Server
	if err := s.write("password", source.Login.Passfile()); err != nil {
		return err
	}
	if err := s.write("ca", source.CA); err != nil {
		return err
	}
	major, err := s.logIn(ctx, j.Source)
	if err != nil {
		return err
	}
	conninfo := source.Conninfo(s.file("password"), s.file("ca"), j.Site.Version)
	if j.Source.Import {
		return s.importFrom(ctx, conninfo, j, meter)
	}
	if major != j.Site.Version {
		return fmt.Errorf("the source is PostgreSQL %d; use that as spec.version, or spec.source.import", major)
	}
	return s.clone(ctx, conninfo, j, meter)
}

// logIn gives the source's major version. It comes before any of PostgreSQL's programs
// logs in, because pgx can hold a password back whatever the image's libpq can.
func (s *scratch) logIn(ctx context.Context, source desired.Source) (major int, err error) {
	conninfo := source.Server.Conninfo(s.file("password"), s.file("ca"), desired.RequireAuthSince)
	if !source.Import {
		conninfo["replication"] = "true"
	}
	config, err := pgconn.ParseConfig(pgtext.Conninfo(conninfo))
	if err != nil {
		return 0, err
	}
	// pgx has no type for the error of require_auth, but each attempt's frontend knows what was asked of it.
	var attempts []*pgproto3.Frontend
	config.BuildFrontend = func(from io.Reader, to io.Writer) *pgproto3.Frontend {
		frontend := pgproto3.NewFrontend(from, to)
		attempts = append(attempts, frontend)
		return frontend
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err == nil {
		return pgtext.Major(conn.ParameterStatus("server_version")), conn.Close(ctx)
	}
	askedInClear := func(f *pgproto3.Frontend) bool { return f.GetAuthType() == pgproto3.AuthTypeCleartextPassword }
	if conninfo["require_auth"] != "" && slices.ContainsFunc(attempts, askedInClear) {
		return 0, errors.New("the source asks for the password in clear, " +
			"and was not sent it because it is not verified; " +
			"set spec.source.server.ca and an sslMode other than disable, or have the source use scram-sha-256")
	}
	return 0, err
}

// clone copies a running server's files.
func (s *scratch) clone(ctx context.Context, conninfo map[string]string, j job.Job, meter *job.Meter) error {
	meter.Begin("copying %s", j.Source.Server.Host)
	args := []string{
		"--pgdata=" + s.DataDir, "--dbname=" + pgtext.Conninfo(conninfo), "--no-password",
		"--wal-method=stream", "--checkpoint=fast", "--no-manifest", "--no-sync",
	}
	if s.WALDir != "" {
		args = append(args, "--waldir="+s.WALDir)
	}
	if err := s.runProgram(ctx, "pg_basebackup", args...); err != nil {
		return err
	}
	if err := dropSourceSettings(s.DataDir); err != nil {
		return err
	}
	if err := os.Chmod(s.DataDir, 0o700); err != nil {
		return err
	}
	return leaveStandby(ctx, j.Site, meter)
}

// leaveStandby has a copy replay all the WAL that it holds, and stop as a standby.
func leaveStandby(ctx context.Context, site job.Site, meter *job.Meter) error {
	dir, err := wal.Open(site.DataDir)
	if err != nil {
		return err
	}
	held, err := dir.History(0)
	if err != nil {
		return err
	}
	// History gives only the latest forks.
	held.Forks, err = dir.Forks(held.End.Timeline)
	if err != nil {
		return err
	}
	nothing := &feed{dataDir: site.DataDir, size: dir.SegmentSize(), mark: archive.Mark{History: held}, ended: true}
	_, err = replay(ctx, site, nothing, archive.Plan{}, meter)
	return err
}

// localeSetting matches what initdb chooses.
var localeSetting = regexp.MustCompile(`(?m)^(lc_\w+|datestyle|(log_)?timezone|default_text_search_config)\b.*\n`)

// dropSourceSettings drops the source's settings, such as its archive_command.
func dropSourceSettings(dataDir string) error {
	config := filepath.Join(dataDir, "postgresql.conf")
	// Patroni moves what initdb wrote into a file of its own, which it includes first.
	base, _ := os.ReadFile(filepath.Join(dataDir, "postgresql.base.conf"))
	old, _ := os.ReadFile(config)
	old = slices.Concat(base, []byte("\n"), old)
	if err := os.WriteFile(config, slices.Concat(localeSetting.FindAll(old, -1)...), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dataDir, "postgresql.auto.conf"), nil, 0o600); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dataDir, "recovery.signal"))
}
