package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// errUntouched marks a failure that came before any change to the data.
var errUntouched = errors.New("the data is as it was")

func (s *Server) initialize(ctx context.Context, task ha.Task, state desired.State) error {
	if task.From == ha.Source {
		return s.copySource(ctx, state)
	}
	// This is asked before every initdb, so that no crash or change of founder gets past it.
	if state.Backup.GuardsInitdb(state.Source) {
		if err := s.CheckUnused(ctx, state.Backup); err != nil {
			return err
		}
	}
	if err := s.prepareFirstData(ctx); err != nil {
		return err
	}
	var err error
	if state.Source == nil {
		err = s.startEmpty(ctx, state)
	} else {
		err = s.seed(ctx, state)
	}
	if err != nil {
		return err
	}
	return s.forgetPlaces()
}

func (s *Server) prepareFirstData(ctx context.Context) error {
	if err := s.checkVersion(ctx); err != nil {
		return err
	}
	if err := s.Kill(ctx); err != nil {
		return fmt.Errorf("stop PostgreSQL before its data is replaced: %w", err)
	}
	return s.forgetWAL()
}

// copySource gives a member of a standby cluster its first data, or replaces what it has.
func (s *Server) copySource(ctx context.Context, state desired.State) error {
	state.Source = state.SourceToFollow()
	if state.Source == nil {
		return errors.New("there is no source any more")
	}
	if err := s.prepareFirstData(ctx); err != nil {
		return err
	}
	if err := s.setOwnFilesAside(); err != nil {
		return err
	}
	if err := s.seed(ctx, state); err != nil {
		return err
	}
	return s.settleCopy(ctx)
}

func (s *Server) startEmpty(ctx context.Context, state desired.State) error {
	if err := s.clearForFirstData(ctx); err != nil {
		return err
	}
	return s.initdb(ctx, state)
}

// seed keeps what a restore from a storage has done so far, with which its next attempt goes on.
func (s *Server) seed(ctx context.Context, state desired.State) (err error) {
	j := job.Job{Kind: job.Seed, Site: s.Site(), Source: *state.Source, Tablespaces: s.tablespacePlaces()}
	if server := j.Source.Server; server != nil && len(server.Addresses()) > 1 {
		j.Source.Server = new(server.At(cmp.Or(s.currentRoute().address, server.Addresses()[0])))
	}
	if method := j.Source.Method; method != nil {
		j.Source.Method = new(method.With("--datadir=" + s.DataDir))
	}
	switch {
	case state.Source.Import:
		err = s.startEmpty(ctx, state)
	case !j.HasBegun():
		err = s.clearForFirstData(ctx)
	}
	if err != nil {
		return err
	}
	err = s.Seed(ctx, j)
	if err != nil && !j.HasBegun() {
		return errors.Join(err, s.erase(context.WithoutCancel(ctx)))
	}
	return err
}

func (s *Server) initdb(ctx context.Context, state desired.State) error {
	// Checksums let pg_rewind work. The rules here apply only to a server that a
	// person starts by hand.
	args := slices.Concat(state.Initdb, []string{
		"--pgdata=" + s.DataDir, "--username=" + state.Superuser,
		"--data-checksums", "--auth-local=peer", "--auth-host=reject", "--no-sync", "--no-instructions",
	})
	if walDir := s.Site().WALDir; walDir != "" {
		args = append(args, "--waldir="+walDir)
	}
	if _, err := s.supervisor().Run(ctx, "initdb", args...); err != nil {
		return err
	}
	return syncTree(ctx, s.DataDir)
}

// forgetWAL comes before data of another history takes the place of the member's.
func (s *Server) forgetWAL() error {
	s.liftFence()
	if err := s.dropSpool(); err != nil {
		return err
	}
	s.update(s.forgetData)
	return nil
}

// clearForFirstData erases the member's own data, and prepares the directory for the WAL if there is to be one.
func (s *Server) clearForFirstData(ctx context.Context) error {
	own, err := s.ownPlaces()
	if err != nil {
		return err
	}
	next := places{WAL: s.Site().WALDir}
	if err := next.checkFree(own); err != nil {
		return err
	}
	if err := s.erase(ctx); err != nil {
		return err
	}
	if err := s.notePlaces(next); err != nil || next.WAL == "" {
		return err
	}
	if err := os.MkdirAll(next.WAL, 0o700); err != nil {
		return err
	}
	return next.erase(ctx)
}

// checkVersion keeps an image of another major version from making the data.
func (s *Server) checkVersion(ctx context.Context) error {
	want := s.desired().Version
	if want == 0 {
		return nil
	}
	output, err := s.supervisor().Run(ctx, "postgres", "--version")
	if err != nil {
		return err
	}
	if pgtext.Major(strings.TrimPrefix(output, "postgres (PostgreSQL) ")) != want {
		mismatch := fmt.Errorf("version %d is wanted, and the programs are those of %s", want, output)
		s.startRefused(mismatch)
		return mismatch
	}
	return nil
}

// prepareRepair stops the server and has the spool stream, once the leader has been seen to be there.
func (s *Server) prepareRepair(ctx context.Context, task ha.Task) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: %w", errUntouched, err)
		}
	}()
	s.files.Lock()
	_, err = s.writeConfiguration()
	s.files.Unlock()
	if err != nil {
		return err
	}
	// A server that still runs is that of an earlier identity, and may be using the slot.
	if err := s.Kill(ctx); err != nil {
		return err
	}
	s.update(s.forgetData)
	return s.keepSpooling(ctx, task)
}

// forgetData comes before the data is replaced. The caller holds s.mutex.
func (s *Server) forgetData() {
	s.seen.onDisk = ha.Position{}
	s.seen.farewell = farewellWatch{}
	s.seen.relays = false
	s.exits = exits{}
	s.tablespaces = nil
}

// askLeader runs do in a session that clients do not compete for.
func (s *Server) askLeader(ctx context.Context, task ha.Task, do func(*pgx.Conn) error) error {
	config, err := clientConfig(s.peerConninfo(task.From))
	if err != nil {
		return err
	}
	conn, err := connectToPeer(ctx, asSender(config))
	s.noteLogin(ha.CrowdedSenders, err)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return do(conn)
}

// peerConninfo logs in to another member, also while the data directory is being replaced.
func (s *Server) peerConninfo(member string) map[string]string {
	state := s.desired()
	conninfo := s.conninfo(state, s.address(member), copyCredential)
	conninfo["application_name"] = "howdah"
	for key := range state.ReplicationTLS {
		conninfo[key] = s.keptPath(conninfo[key])
	}
	return conninfo
}

// connectToPeer opens a session that a user's timeout cannot end in a long checkpoint.
func connectToPeer(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	config = config.Copy()
	maps.Copy(config.RuntimeParams, pgtext.Plain())
	maps.Copy(config.RuntimeParams, pgtext.Unlimited(0))
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	// A member with no data learns the version only now.
	var statements string
	for name, value := range pgtext.Unlimited(pgtext.Major(conn.PgConn().ParameterStatus("server_version"))) {
		statements += "SET " + name + " = " + value + ";"
	}
	if _, err := conn.Exec(ctx, statements); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// endOfCopy gives a position in the leader's WAL that is no less than a copy which has just been made needs.
//
// A rewound copy is consistent once it has replayed up to where the leader would have written next. At the
// start of a page, that is past the end of the last record, and an idle leader stands there after
// archive_timeout. So the leader is made to write a record.
func (s *Server) endOfCopy(ctx context.Context, task ha.Task) (end ha.LSN, err error) {
	query := "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"
	if task.Kind == ha.TaskRewind {
		// A transaction that has an id and no changes writes a commit record, and waits for no standby.
		query = "SELECT (pg_current_wal_insert_lsn() - '0/0')::int8 + 1 FROM pg_current_xact_id()"
	}
	err = s.askLeader(ctx, task, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, query).Scan(&end) })
	return end, err
}

// finishCopy returns once a clone or a rewound copy is on disk, with all the WAL that it needs.
func (s *Server) finishCopy(ctx context.Context, task ha.Task) error {
	if err := s.awaitSpool(ctx, task); err != nil {
		return err
	}
	// The copy's own segments must lead up to the spool's.
	spooled := s.currentSpool().Held()
	if err := s.checkWALUpTo(spooled.History(), spooled.Oldest); err != nil {
		return err
	}
	return s.settleCopy(ctx)
}

// settleCopy gives a copy this host's own files, and returns once it is on disk.
func (s *Server) settleCopy(ctx context.Context) error {
	if err := s.putBackOwnFiles(); err != nil {
		return err
	}
	if err := syncTree(ctx, s.DataDir); err != nil {
		return err
	}
	if err := s.forgetPlaces(); err != nil {
		return err
	}
	return os.RemoveAll(s.ownFilesDir())
}

// checkWALUpTo makes sure that a copy has the WAL from its checkpoint up to a place.
func (s *Server) checkWALUpTo(lineage ha.History, end ha.LSN) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	redo, err := dir.Redo()
	if err != nil {
		return err
	}
	for at := redo - redo%dir.SegmentSize(); at < end; at += dir.SegmentSize() {
		if !slices.Contains(dir.Segments, dir.SegmentAlong(lineage, at)) {
			return fmt.Errorf("the WAL at %s, which the copy must replay, is no longer to be had", at)
		}
	}
	return nil
}
