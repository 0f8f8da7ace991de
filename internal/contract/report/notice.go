package report

// NoticeReason is a stable CamelCase word for a kind of notice.
type NoticeReason string

// Notice is something that a person should know of a cluster which goes on serving.
// It lasts for as long as what it describes, and its Message does not change meanwhile,
// since each new message is an event.
type Notice struct {
	Reason  NoticeReason `json:"reason"`
	Message string       `json:"message"`
	// Warning is set if one of Howdah's promises does not hold while the notice lasts.
	Warning bool `json:"warning,omitempty"`
}
