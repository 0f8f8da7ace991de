package report

// The notices about volumes.
const (
	// VolumeAtLimit says that one fills, and may grow no further.
	VolumeAtLimit NoticeReason = "VolumeAtLimit"
	// SubscriptionsDisabled names those that a copy under another name has cut off from their publishers.
	SubscriptionsDisabled NoticeReason = "SubscriptionsDisabled"
)

// FillingPercent is how full a volume is when it is due to grow.
const FillingPercent = 80

// Filling has the size of each of a member's file systems that is as full as that, and otherwise 0.
type Filling struct {
	Data int64 `json:"data,omitempty"`
	WAL  int64 `json:"wal,omitempty"`
}
