package health

import (
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// lagBehindSource is nil for a member whose positions cannot be compared with the source's.
func (s *Status) lagBehindSource(m Member, replayed ha.LSN) *int64 {
	lag := s.SourceLag
	switch {
	case lag == nil || lag.Bytes == nil || m.Role != report.Standby:
		return nil
	case m.Name == s.Leader:
		return lag.Bytes
	case !m.Streaming || lag.End.LSN == 0:
		return nil
	}
	return new(max(0, int64(lag.End.LSN)-int64(replayed)))
}

func relayedLag(said *v1.SourceStatus) *report.SourceLag {
	if said == nil || *said == (v1.SourceStatus{}) {
		return nil
	}
	lag := &report.SourceLag{Failure: said.Message, Bytes: said.LagBytes, UnreceivedBytes: said.UnreceivedBytes}
	if said.LagSeconds != nil {
		lag.Seconds = new(float64(*said.LagSeconds))
	}
	return lag
}

// DescribeSource says how far a standby cluster is behind its source.
func (s *Status) DescribeSource() string {
	lag := s.SourceLag
	if lag == nil {
		return "the lag is not known"
	}
	var age string
	if lag.Seconds != nil {
		age = time.Duration(*lag.Seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
	}
	if lag.Failure != "" {
		return describeSilence(lag, age)
	}
	if lag.Bytes == nil {
		return "the lag is not known"
	}
	// Only the leader's own answer has the source's position, and exact figures.
	isExact := lag.End.LSN != 0
	text := Bytes(*lag.Bytes)
	if !isExact {
		text = "at least " + text
	}
	if age != "" {
		text += " and " + age
	}
	text += " ahead, of which " + Bytes(*lag.UnreceivedBytes) + " has not arrived"
	if lag.DelaySeconds > 0 {
		text += fmt.Sprintf("; replay is delayed by %s", time.Duration(lag.DelaySeconds)*time.Second)
	}
	if isExact && !lag.Archive && !lag.Primary {
		text += "; it is a standby too"
	}
	return text
}

func describeSilence(lag *report.SourceLag, age string) string {
	text := "does not answer"
	if age != "" {
		text += ", and the data here may be " + age + " old"
	}
	if lag.UnreceivedBytes != nil {
		text += "; of what it had at its last answer, " + Bytes(*lag.UnreceivedBytes) + " has not arrived"
	}
	return text
}

// PromotionLoss says what is put at risk by promoting a standby cluster without proof.
func (s *Status) PromotionLoss() string {
	const loss = "This promotes %s without proof that its source has stopped. Commits that have not arrived are " +
		"missing here, and so is all that the source takes from now on.\n%s\n" +
		"Keep clients away from the source, and make it a standby cluster as soon as it can be reached."
	text := fmt.Sprintf(loss, s.Name, s.lastOfSource())
	if s.SourceLag != nil && s.SourceLag.AtOwnDemotion {
		text += "\nThe other site may hold the proof of this one's demotion, which it could use to be promoted " +
			"without force. Keep it a standby cluster until it has followed this one again."
	}
	return text
}

func (s *Status) lastOfSource() string {
	switch lag := s.SourceLag; {
	case lag == nil || lag.UnreceivedBytes == nil || lag.SeenAt.IsZero():
		return "It is not known how much has not arrived."
	case lag.Failure == "" && lag.Primary:
		return "The source answers, and still takes writes: howdah swap would lose nothing."
	default:
		return fmt.Sprintf("When the source was last seen, at %s, it had %s of WAL that has not arrived.",
			lag.SeenAt.Format(time.RFC3339), Bytes(*lag.UnreceivedBytes))
	}
}
