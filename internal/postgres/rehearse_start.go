package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"
)

// nextStart is what the configuration files hold for the next postmaster. It has no value that may be secret.
type nextStart struct {
	// BadLine is the first in users' own files that would stop a start.
	BadLine *string
	// MissingLibrary is one that is not installed, with the setting that names it.
	MissingLibrary *string
	// TLSFiles are empty while ssl is off. The key is the first.
	TLSFiles []string
	// ReadOnly is the value of default_transaction_read_only, if one of users' own files has the last word.
	ReadOnly                  *string
	LogCollector, LogLocation *string
}

const preloadedLists = `SELECT 'shared_preload_libraries', current_setting('shared_preload_libraries') UNION
	SELECT name, setting FROM last
		WHERE name = 'shared_preload_libraries' AND own OR name = 'session_preload_libraries'`

// A parameter that was taken out, and lasts until a restart, gives an error without a name or a file.
var nextStartQuery = `WITH lines AS MATERIALIZED (
			SELECT *, sourcefile IS DISTINCT FROM $1 AS own FROM pg_file_settings),
		last AS (SELECT DISTINCT ON (1) lower(name) AS name, setting, own FROM lines ORDER BY 1, seqno DESC)
	SELECT (SELECT concat(sourcefile, ', line ', sourceline, ': ', error) FROM lines WHERE own AND error IS NOT NULL
			AND error NOT LIKE '%without restarting the server'
			AND (name IS NULL OR NOT EXISTS (SELECT FROM pg_settings s WHERE lower(s.name) = lower(lines.name)
				AND pending_restart)) LIMIT 1),
		(` + missingLibraryQuery(preloadedLists) + `),
		ARRAY(SELECT current_setting(name) FROM unnest('{ssl_key_file, ssl_cert_file, ssl_ca_file}'::text[]) name
			WHERE current_setting('ssl') = 'on' AND current_setting(name) <> ''),
		(SELECT setting FROM last WHERE name = 'default_transaction_read_only' AND own),
		(SELECT setting FROM last WHERE name = 'logging_collector'),
		(SELECT setting FROM last WHERE name = 'log_directory')`

// checkNextStart finds what the running server does without, and a new one or its clients would not.
func (s *Server) checkNextStart(ctx context.Context, conn *pgx.Conn) error {
	if conn.PgConn().ParameterStatus("is_superuser") != "on" {
		return fmt.Errorf("the role %s is no superuser any more", conn.Config().User)
	}
	rows, _ := conn.Query(ctx, nextStartQuery, s.runFile(configFile))
	next, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[nextStart])
	switch {
	case err != nil:
		return fmt.Errorf("read the configuration: %w", err)
	case next.BadLine != nil:
		return errors.New(*next.BadLine)
	case next.MissingLibrary != nil:
		return fmt.Errorf("the library %s is not installed", *next.MissingLibrary)
	case next.ReadOnly != nil && isOn(*next.ReadOnly):
		return errors.New("its own settings turn default_transaction_read_only on, so it takes no writes as the leader")
	}
	return cmp.Or(s.checkTLSFiles(next.TLSFiles), s.checkLogDirectory(next))
}

func (s *Server) checkTLSFiles(paths []string) error {
	for _, path := range paths {
		if err := unix.Access(settingPath(s.DataDir, path), unix.R_OK); err != nil {
			return fmt.Errorf("read %s, which TLS needs: %w", settingPath(s.DataDir, path), err)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	key := settingPath(s.DataDir, paths[0])
	info, err := os.Stat(key)
	if err != nil {
		return err
	}
	allowed := fs.FileMode(0o700)
	if info.Sys().(*syscall.Stat_t).Uid == 0 {
		allowed = 0o740
	}
	if info.Mode().Perm()&^allowed != 0 {
		return fmt.Errorf("others have access to the key %s, which PostgreSQL refuses", key)
	}
	return nil
}

// checkLogDirectory is for hosts. In a pod, the agent does not see the files of PostgreSQL's container.
func (s *Server) checkLogDirectory(next nextStart) error {
	collects := next.LogCollector != nil && isOn(*next.LogCollector)
	if s.InPod || !collects || next.LogLocation == nil {
		return nil
	}
	dir := settingPath(s.DataDir, *next.LogLocation)
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		// PostgreSQL makes the last part of the path.
		err = unix.Access(filepath.Dir(filepath.Clean(dir)), unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("write to the log_directory %s: %w", dir, err)
	}
	return nil
}
