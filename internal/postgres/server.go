// Package postgres carries out the tasks of package ha on one PostgreSQL server,
// and tells what that server is doing.
//
// Server.Do runs the tasks, which are in standby.go, primary.go, copy.go, rewind.go, shutdown.go
// and staging.go, for two sites in farewell.go, kept.go and rejoin.go, and for a major upgrade in
// upgrade_tasks.go and upgrade_online.go.
// Where PostgreSQL cannot take WAL, the agent does (intake.go, spool.go).
// Server.View gives what the loops of observe.go have seen. Work that no election waits
// for is in maintenance.go and rehearsal.go. The decisions behind these do no I/O: see observation,
// settingsState, configuration, overridePolicy and slotPlanner. docs/traps.md explains
// the behaviour of PostgreSQL that shapes the tasks.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/upgrade"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Config is what stays fixed while an agent runs.
type Config struct {
	// Name is the member's.
	Name string
	// ListenHosts and Port are listen_addresses and port.
	ListenHosts string
	Port        int
	// DataDir is PGDATA. StateDir is on the same volume and outside it.
	DataDir, StateDir string
	// WALDir, if not empty, holds the WAL on a volume that is all this member's, as in a pod.
	// A host has links instead, which places.go follows.
	WALDir string
	// RunDir is private, has a short path, and is shared with the supervisor. It
	// holds sockets, keys and the configuration, so that a standby can be fenced
	// when its volume is full.
	RunDir string
	// InPod is set where the only directories that last are the volumes above.
	InPod bool
	// BinDir has PostgreSQL's programs, outside a pod. Empty means PATH.
	BinDir string
	// OSUser is the name of the user that the agent runs as, to be checked by
	// peer authentication. Empty trusts the socket, as is right in a pod.
	OSUser string
	// StartSupervisor is called when no supervisor answers. It is nil in a pod,
	// where the supervisor is the other container.
	StartSupervisor func() error
	// DialAgent connects to another member's agent, to fetch its WAL.
	DialAgent func(ctx context.Context, address string) (net.Conn, error)
	// DialForUpgrade does the same for the new version's files.
	DialForUpgrade func(ctx context.Context, address string) (net.Conn, error)
	// Seed fills the data directory from the cluster's source.
	Seed func(context.Context, job.Job) error
	// RunJob has the archiver do a task's work, with the cluster's storages.
	RunJob func(context.Context, job.Job) error
	// ReplayArchive is RunJob for a job.Replay.
	ReplayArchive func(context.Context, job.Job) (lastEpoch uint64, err error)
	// CheckUnused fails unless the storages are seen to hold no backup.
	CheckUnused func(context.Context, desired.Backup) error
	Log         *logrus.Entry
	// ExpectsWriters, unless it is nil, tells whether clients may arrive that take this server
	// for the primary. It must not block. Reconfigure signals that its answer has changed.
	ExpectsWriters func() bool
	Reconfigure    <-chan struct{}
}

// Peer is another member, as far as this server must know it.
type Peer struct {
	// Address is PostgreSQL's host and port, and Agent the agent's.
	Address, Agent string
	// CrowdedOut is as in ha.Postgres.
	CrowdedOut ha.Crowding
	// Holds is how much WAL the member had when it was last heard.
	Holds ha.LSN
	Voter bool
	// Serves is set if it is heard, and its PostgreSQL takes connections.
	Serves bool
	// Apart is set if it is on the other side of an online upgrade, and needs no WAL from here.
	Apart bool
}

// Server is one member's PostgreSQL, running or not.
type Server struct {
	Config
	// dataBytes is the result of keepMeasuringData.
	dataBytes atomic.Int64
	changed   chan struct{}
	// observeNow and maintainNow wake the loops of observe.go and maintenance.go.
	observeNow  chan struct{}
	maintainNow chan struct{}

	// files is held while the configuration or the assigned role is written.
	files sync.Mutex
	// staging is held while the directories beside the data are changed.
	staging sync.Mutex
	// upgrading is held while those of an upgrade are, and guards prepared. dumping is held for a dump of the schema.
	upgrading, dumping sync.Mutex
	prepared           *upgrade.Tools
	// fenced is nil unless a fence holds. Only tasks change it, and they run one at a time.
	fenced atomic.Pointer[fenceResult]
	// releaser sees to it that no commit waits while the primary is alone.
	releaser background
	source   sourceLink

	// Each of these has its own lock. It may be taken while mutex is held, and
	// nothing else is locked while it is held.
	volume     volumeMonitor
	collations collationSurvey
	unlogged   unloggedSurvey
	findings   settingsFindings
	entrances  entrances
	troubles   troubles
	// undoneOverrides has the names of parameters, and putBack what else Howdah needs.
	undoneOverrides, putBack undoings

	// The rest share one lock, because a View must show them as of one moment. For example,
	// it must not give a new postmaster the role or the applied settings of the last one.
	mutex    sync.Mutex
	state    desired.State
	revision string
	peers    map[string]Peer
	assigned assignedRole
	settings settingsState
	seen     observation
	exits    exits
	programs activePrograms
	// diskTurn is odd while hideDisk lasts.
	diskTurn uint64
	// swapIsCutShort is set while there is no data directory for an upgrade's sake.
	swapIsCutShort bool
	// tablespaces are as they were last seen whole, and lostTablespace is the location of one that is not.
	tablespaces    tablespaceDirs
	lostTablespace string
	retained       retainedWAL
	intake         intake
	sites          Sites
	hold           subscriptionHold
	// route is what the last look at the source has found.
	route sourceRoute
	// spool is nil unless one has been opened.
	spool *heldSpool
	// aside is set while the member is on the side of an online upgrade that does not serve.
	aside bool
	// importing is as in ha.Record.
	importing bool
	// hastening is set while queries must give way to replay, since this standby is to lead.
	hastening bool
}

// New contacts nobody but its own server.
func New(config Config, state desired.State) *Server {
	s := &Server{
		Config:      config,
		programs:    activePrograms{endWatch: func() {}},
		changed:     make(chan struct{}, 1),
		observeNow:  make(chan struct{}, 1),
		maintainNow: make(chan struct{}, 1),
		state:       state,
		revision:    state.Revision(),
	}
	if err := s.upgradeDirs().Recover(); err != nil {
		s.Log.WithError(err).Error("Could not mend what an interrupted upgrade has left")
		s.swapIsCutShort = isBlank(s.DataDir)
	}
	s.usePrograms(cmp.Or(wal.DataVersion(s.DataDir), state.Version))
	s.assigned = readAssignedRole(s.runFile(roleFile))
	if s.assigned.Upstream.Name == ha.Source {
		s.route = sourceRoute{s.assigned.Address, s.assigned.Slot}
	}
	s.settings = newSettingsState(readProvenSettings(s.settingsPath()))
	s.seen.lastAlive = lastAlive(config.StateDir)
	if s.assigned.Bridged {
		// The last agent's bridge has gone with it, and commits wait.
		s.keepCommitsReleased()
	}
	return s
}

// Run watches and maintains the server until ctx ends, and leaves it as it is.
func (s *Server) Run(ctx context.Context) {
	go s.watchSupervisor(ctx)
	go s.probeHealth(ctx)
	go s.keepMeasuringData(ctx)
	go s.maintain(ctx)
	go s.keepRehearsing(ctx, &s.troubles.takingOver, new(takeoverRehearsal).run)
	go s.keepRehearsing(ctx, &s.troubles.repairing, new(repairRehearsal).run)
	s.observe(ctx)
}

// Changed signals that View may have changed.
func (s *Server) Changed() <-chan struct{} { return s.changed }

// SetDesired replaces the settings, rules and certificates.
func (s *Server) SetDesired(state desired.State) {
	revision := state.Revision()
	s.update(func() {
		s.state = state
		s.revision = revision
	})
	wake.Up(s.maintainNow)
}

// SetPeers replaces the other members. The map is not changed afterwards.
func (s *Server) SetPeers(peers map[string]Peer) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	sameStanding := func(a, b Peer) bool { return a.Voter == b.Voter && a.Apart == b.Apart }
	sameMembers := maps.EqualFunc(s.peers, peers, sameStanding)
	for name, peer := range peers {
		if peer.CrowdedOut != s.peers[name].CrowdedOut {
			wake.Up(s.observeNow)
		}
	}
	s.peers = peers
	if !sameMembers {
		wake.Up(s.maintainNow)
	}
}

// Do carries out one task. Its error explains a result other than Done.
func (s *Server) Do(ctx context.Context, task ha.Task) (outcome ha.Outcome, err error) {
	switch task.Kind {
	case ha.TaskInit:
		state := s.desired()
		outcome.Importing = state.Source != nil && state.Source.Online
		err = s.initialize(ctx, task, state)
	case ha.TaskRestore:
		err = s.swapInStaged(ctx)
	case ha.TaskClone:
		err = s.clone(ctx, task)
	case ha.TaskRecover:
		err = s.recoverForRewind(ctx, task)
	case ha.TaskRewind:
		err = s.rewind(ctx, task)
	case ha.TaskKeep:
		outcome.History, err = s.keep(ctx, task)
	case ha.TaskFollow:
		err = s.follow(ctx, task)
	case ha.TaskCatchUp:
		err = s.catchUp(ctx, task)
	case ha.TaskReplay:
		outcome.Epoch, err = s.replayOntoCopy(ctx, task)
	case ha.TaskFence:
		outcome.History, err = s.fence(ctx, task)
	case ha.TaskPromote:
		err = s.promote(ctx, task)
	case ha.TaskResume:
		err = s.resume(ctx, task)
	case ha.TaskEnforce:
		outcome.Marker, err = s.enforce(ctx, task.Quorum)
	case ha.TaskCheckpoint:
		err = s.checkpoint(ctx)
	case ha.TaskUpgrade:
		outcome, err = s.runUpgrade(ctx, task)
	case ha.TaskLink:
		err = s.link(ctx, task)
	case ha.TaskSwapIn:
		err = s.swapInUpgraded(task)
	case ha.TaskConvert:
		outcome, err = s.convert(ctx, task)
	case ha.TaskClose:
		err = s.close(ctx)
	case ha.TaskStop:
		err = s.shutDown(ctx, task)
	}
	if err != nil {
		outcome.Result = resultOfFailure(task.Kind, err)
		outcome.Failure = err.Error()
	}
	s.readDisk()
	s.hurry()
	return outcome, err
}

func resultOfFailure(kind ha.TaskKind, err error) ha.Result {
	switch {
	case errors.Is(err, errUntouched):
		return ha.ResultUntouched
	case kind == ha.TaskFence && errors.Is(err, wal.ErrDamaged), errors.Is(err, errTornCopy):
		return ha.ResultDamaged
	}
	return ha.ResultFailed
}

// Kill stops PostgreSQL at once, whatever task is running.
func (s *Server) Kill(ctx context.Context) error {
	s.update(s.seen.stopRequested)
	by := s.supervisor()
	state, err := by.Kill(ctx)
	if err == nil {
		s.sawProcess(by, state)
	}
	return err
}

// SetDeadline says when the supervisor must kill the primary.
func (s *Server) SetDeadline(ctx context.Context, deadline ha.Instant) error {
	return s.supervisor().SetDeadline(ctx, deadline)
}

// Exit ends the supervisor.
func (s *Server) Exit(ctx context.Context) error {
	s.hangUp()
	s.update(s.seen.exitRequested)
	return s.supervisor().Exit(ctx)
}

// Connect logs in as the superuser.
func (s *Server) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	config, err := s.LocalConfig(database)
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config)
}

// LocalConfig is what Connect uses.
func (s *Server) LocalConfig(database string) (*pgx.ConnConfig, error) {
	return s.runningSite().Config(database, "howdah")
}

// runningSite has the data's own version, so that a wrong spec cannot lock the agent out.
func (s *Server) runningSite() job.Site {
	site := s.Site()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	site.Version = s.seen.data.major
	return site
}

func (s *Server) socket() string { return s.runFile(fmt.Sprintf(".s.PGSQL.%d", s.Port)) }

// session runs do on a connection of its own, however many the clients hold.
func (s *Server) session(ctx context.Context, do func(*pgx.Conn) error) error {
	conn, err := s.connectRegardless(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return do(conn)
}

func execute(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

func (s *Server) desired() desired.State {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.state
}

func (s *Server) address(member string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.peers[member].Address
}

func (s *Server) agentAddress(member string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.peers[member].Agent
}

// update changes what s.mutex guards, and signals Changed.
func (s *Server) update(change func()) {
	s.mutex.Lock()
	change()
	s.mutex.Unlock()
	wake.Up(s.changed)
}

func (c Config) runFile(name string) string  { return filepath.Join(c.RunDir, name) }
func (c Config) dataFile(name string) string { return filepath.Join(c.DataDir, name) }

// await polls until done. A failover waits on it, so each pause is only a fiftieth of the
// time that has passed. With pauses that double, the answer could come twice as late.
func await(ctx context.Context, done func() (bool, error)) error {
	began := time.Now()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		pause := min(time.Millisecond+time.Since(began)/50, 100*time.Millisecond)
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
