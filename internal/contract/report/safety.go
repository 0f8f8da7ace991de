package report

import (
	"fmt"
	"slices"
	"strings"
)

// The notices that a member gives of its PostgreSQL.
const (
	// AlterSystemUndone names settings that the agent took out of postgresql.auto.conf.
	AlterSystemUndone NoticeReason = "AlterSystemUndone"
	// WritesNotDurable says that a crash of the member's host can lose or damage data.
	WritesNotDurable NoticeReason = "WritesNotDurable"
	// SynchronousCommitLowered says that the server's synchronous_commit is below
	// what the durability mode promises.
	SynchronousCommitLowered NoticeReason = "SynchronousCommitLowered"
	// SessionDefaultsLowered names roles and databases whose own default is below that.
	SessionDefaultsLowered NoticeReason = "SessionDefaultsLowered"
	// CollationMismatch says that the member's collations are not of the versions
	// that the databases have recorded.
	CollationMismatch NoticeReason = "CollationMismatch"
	// UnloggedTables names the primary's unlogged tables that hold rows.
	UnloggedTables NoticeReason = "UnloggedTables"
)

// UnloggedRoute is where an agent looks for unlogged tables at once, and answers with an Unlogged.
const UnloggedRoute = "/unlogged"

// Unlogged is what a change of leader would empty.
type Unlogged struct {
	// Tables is a list for people to read. It is empty if no unlogged table holds rows.
	Tables string `json:"tables"`
}

// UnloggedNotice gives the notice for a list of tables.
func UnloggedNotice(tables string) Notice {
	message := "a change of leader empties the unlogged tables that hold rows: " + tables
	return Notice{Reason: UnloggedTables, Message: message}
}

// Collations compares a member's collations with what its databases have recorded.
type Collations struct {
	// Checked is false until the running server has been looked at.
	Checked bool `json:"checked,omitempty"`
	// Mismatch is empty if all versions are as recorded. Otherwise it is a digest, which
	// is the same on members that differ in the same way.
	Mismatch string `json:"mismatch,omitempty"`
}

// Notice gives the member's first notice of a kind.
func (m *Member) Notice(reason NoticeReason) (Notice, bool) {
	at := slices.IndexFunc(m.Notices, func(n Notice) bool { return n.Reason == reason })
	if at < 0 {
		return Notice{}, false
	}
	return m.Notices[at], true
}

// listedNames bounds the names in one message.
const listedNames = 10

// List joins the first few names, and counts the rest.
func List(names []string) string {
	shown := names[:min(len(names), listedNames)]
	text := strings.ToValidUTF8(strings.Join(shown, ", "), "?")
	if rest := len(names) - len(shown); rest > 0 {
		text += fmt.Sprintf(" and %d more", rest)
	}
	return text
}
