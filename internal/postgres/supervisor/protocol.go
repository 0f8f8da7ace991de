// Package supervisor runs and reaps PostgreSQL's programs for the agent, so that
// the agent can restart while PostgreSQL serves. It never starts one by itself.
// It does stop a primary that may have been deposed (guard.go).
//
// A client opens a unix socket, sends one request as JSON and reads one reply,
// or for a watch one at each change. Fields and verbs are only ever added, since
// a new agent must drive an old supervisor.
package supervisor

import (
	"path/filepath"
	"syscall"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The versions of the protocol.
const (
	firstProtocol = 1
	// guardProtocol added verbConfirm.
	guardProtocol = 2
	// sessionsProtocol added verbInspect, verbEndSessions, verbEvict and verbLastOutput.
	sessionsProtocol = 3
	// upgradeProtocol added verbRunCommand, verbStopStray and a request's BinDir.
	upgradeProtocol = 4

	// Protocol is the version of the requests that this program knows.
	Protocol = upgradeProtocol
)

type verb string

const (
	verbWatch       verb = "watch"
	verbStart       verb = "start"
	verbRun         verb = "run"
	verbRunAside    verb = "runAside"
	verbRunCommand  verb = "runCommand"
	verbStopStray   verb = "stopStray"
	verbSignal      verb = "signal"
	verbKill        verb = "kill"
	verbEndReceiver verb = "endReceiver"
	verbDeadline    verb = "deadline"
	verbConfirm     verb = "confirm"
	verbInspect     verb = "inspect"
	verbEndSessions verb = "endSessions"
	verbEvict       verb = "evict"
	verbLastOutput  verb = "lastOutput"
	verbExit        verb = "exit"
)

type request struct {
	// Protocol is the oldest version that can carry the request out.
	Protocol int    `json:"protocol"`
	Verb     verb   `json:"verb"`
	DataDir  string `json:"dataDir,omitempty"`
	// BinDir, if not empty, replaces the one with which the supervisor was started.
	BinDir string `json:"binDir,omitempty"`
	Command
	Signal   syscall.Signal `json:"signal,omitempty"`
	Deadline ha.Instant     `json:"deadline,omitempty"`
	// Spare are the process ids that verbEndSessions leaves alone.
	Spare []int `json:"spare,omitempty"`

	Confirmation *ha.Confirmation `json:"confirmation,omitempty"`
	GuardQuery   *GuardQuery      `json:"lookout,omitempty"`
}

// Command is a run of one of PostgreSQL's programs.
type Command struct {
	Program string   `json:"program,omitempty"`
	Args    []string `json:"args,omitempty"`
	// Dir is the working directory, and Env is added to the supervisor's.
	Dir string   `json:"dir,omitempty"`
	Env []string `json:"env,omitempty"`
}

// GuardQuery tells the guard how to look at a primary's standbys. The agent supplies
// the query, since it names them, and since it is the one that gets upgraded.
type GuardQuery struct {
	// Socket is the path of PostgreSQL's, and Parameters are those of the login.
	Socket     string            `json:"socket"`
	Parameters map[string]string `json:"parameters"`
	// Query gives an ha.Sighting, as at least one row of Acks, Voter and Mark.
	Query string `json:"query"`
}

type reply struct {
	Error  string `json:"error,omitempty"`
	Output string `json:"output,omitempty"`
	State  State  `json:"state"`
	Work   Work   `json:"work,omitzero"`
}

// Work is what the server's processes show of a start or a shutdown, in which it takes no connections.
type Work struct {
	// Turns rises whenever the checkpointer or the startup process has run.
	Turns uint64 `json:"turns,omitempty"`
	// OnDisk says that some process is waiting for its disk.
	OnDisk bool `json:"onDisk,omitempty"`
	// Replaying names the WAL segment that the startup process has come to.
	Replaying string `json:"replaying,omitempty"`
	// Received is how far a WAL receiver that streams has flushed.
	Received ha.LSN `json:"received,omitempty"`
}

// State is what the supervisor knows.
type State struct {
	// Boot and Serial order states: Serial rises with every change.
	Boot   ha.Instant `json:"boot"`
	Serial uint64     `json:"serial"`
	// PID is the postmaster's, or zero.
	PID int `json:"pid,omitempty"`
	// StartedAt is when it was started, in Unix nanoseconds.
	StartedAt int64 `json:"startedAt,omitempty"`
	// Terminating says that the supervisor got SIGTERM and waits for a handover.
	Terminating bool `json:"terminating,omitempty"`
	// Protocol is the supervisor's. One that knows only the first gives none.
	Protocol int `json:"protocol,omitempty"`
	// Blind says that PostgreSQL has turned the guard's looks away for a whole lease.
	Blind bool `json:"blind,omitempty"`
	// Crashes are absent from the state of a supervisor that is too old to note them.
	Crashes Crashes `json:"crashes,omitzero"`
}

// CanGuard reports whether the supervisor is new enough to have a guard.
func (s State) CanGuard() bool { return s.Protocol >= guardProtocol }

// CanUpgrade reports whether the supervisor is new enough to run a second version's programs.
func (s State) CanUpgrade() bool { return s.Protocol >= upgradeProtocol }

// After reports whether s is the later state.
func (s State) After(other State) bool {
	return s.Boot > other.Boot || s.Boot == other.Boot && s.Serial > other.Serial
}

func socketPath(runDir string) string { return filepath.Join(runDir, "supervisor.sock") }
