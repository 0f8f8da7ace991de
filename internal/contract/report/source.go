package report

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The notices about two sites.
const (
	// LostCommitsKept says where a member keeps the commits that a forced promotion of the other site left behind.
	LostCommitsKept NoticeReason = "LostCommitsKept"
	// NoSuccessor says that no other site has been seen to take writes since this one was demoted.
	NoSuccessor NoticeReason = "NoSuccessor"
	// CannotRewind says that the login on the source lacks the rights for a rewind.
	CannotRewind NoticeReason = "CannotRewind"
)

// SourceLag is how far the leader of a standby cluster is behind its source. The figures are exact in a
// Cluster. In a Member they are rounded down, to 0 or to a power of two.
type SourceLag struct {
	// Failure says why the source did not answer the last look. The rest goes by the last that it did answer.
	Failure string `json:"failure,omitempty"`
	// End is where its WAL ended then, and SeenAt when that was. They are zero if it has never answered,
	// and in a Member.
	End    ha.Position `json:"end,omitzero"`
	SeenAt time.Time   `json:"seenAt,omitzero"`
	// Archive says that the source is one. Primary says that it is a server that took writes.
	Archive bool `json:"archive,omitempty"`
	Primary bool `json:"primary,omitempty"`
	// HandsOver says that a promotion waits for its demotion. One that is not Howdah cannot prove that.
	HandsOver bool `json:"handsOver,omitempty"`
	// AtOwnDemotion says that no WAL has come since this cluster was demoted.
	AtOwnDemotion bool `json:"atOwnDemotion,omitempty"`
	// DelaySeconds is how late commits are meant to be replayed.
	DelaySeconds float64 `json:"delaySeconds,omitempty"`
	// Bytes is the WAL that has not been replayed, and UnreceivedBytes the part that has not even arrived.
	// They are absent if the source has never answered, or has left this cluster's history.
	Bytes           *int64 `json:"bytes,omitempty"`
	UnreceivedBytes *int64 `json:"unreceivedBytes,omitempty"`
	// Seconds is how old the data may be. It is absent if that is not known.
	Seconds *float64 `json:"seconds,omitempty"`
}

// Import is how far an online import has come since its dumps. Only the leader fills it in.
type Import struct {
	// Ready says that the copy has been compared, and keeps up.
	Ready bool   `json:"ready,omitempty"`
	Doing string `json:"doing,omitempty"`
	// Failure says why the import cannot be completed.
	Failure string `json:"failure,omitempty"`
	// Claim is known to the leader alone.
	Claim ImportClaim `json:"claim,omitzero"`
}

// ImportClaim tells an online import's slots and publications at its source from any others.
type ImportClaim struct {
	ID        string   `json:"id"`
	Databases []string `json:"databases"`
}
