package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const notesKey store.Key = "notes"

// lateLimit is how long after its time a scheduled switchover is still begun.
const lateLimit = time.Minute

// notes are what members tell each other for the sake of the REST API.
type notes struct {
	Members    map[string]api.MemberDetails `json:"members,omitempty"`
	Switchover *api.Switchover              `json:"switchover,omitempty"`
}

func (n *notes) nextLook() time.Duration {
	if n.Switchover == nil {
		return refresh
	}
	return min(refresh, max(time.Until(n.Switchover.At), time.Second))
}

func (m *member) notice() api.MemberDetails {
	return api.MemberDetails{Tags: m.orders.Load().file.Tags, PendingRestart: m.pendingRestart.Load(), Restart: m.restart.Load()}
}

// changeNotes tries again if another member wrote first.
func (m *member) changeNotes(ctx context.Context, edit func(*notes)) error {
	for {
		next, err := m.notes.Change(ctx, func(n notes) (notes, error) {
			edit(&n)
			return n, nil
		})
		if err == nil {
			m.noted.Store(&next)
		}
		if !errors.Is(err, store.ErrRefused) {
			return err
		}
	}
}

// keepNotes publishes this member's notice, and begins a switchover that is due.
func (m *member) keepNotes(ctx context.Context) error {
	noted, err := m.notes.Get(ctx)
	if err != nil {
		return err
	}
	m.noted.Store(&noted)
	name, notice := m.file.Name, m.notice()
	stored, _ := json.Marshal(noted.Members[name])
	if own, _ := json.Marshal(notice); !bytes.Equal(own, stored) {
		err = m.changeNotes(ctx, func(n *notes) {
			all := map[string]api.MemberDetails{}
			maps.Copy(all, n.Members)
			all[name], n.Members = notice, all
		})
	}
	due := func(s *api.Switchover) bool { return s != nil && !time.Now().Before(s.At) }
	self := m.agent.Cluster().Self
	if err != nil || !due(noted.Switchover) || !self.Leads() {
		return err
	}
	// It is taken out first, so that it runs at most once.
	var taken *api.Switchover
	err = m.changeNotes(ctx, func(n *notes) {
		if taken = nil; due(n.Switchover) {
			taken, n.Switchover = n.Switchover, nil
		}
	})
	if err != nil || taken == nil {
		return err
	}
	if taken.From != name || self.Paused || time.Since(taken.At) > lateLimit {
		m.log.Warn("Dropped the scheduled switchover: the leader has changed, the cluster is paused, or its time is long past")
		return nil
	}
	go func() {
		ctx, cancel := context.WithTimeout(ctx, lateLimit)
		defer cancel()
		if _, err := m.agent.Request(ctx, ha.Request{Term: self.Term, Candidate: taken.To}); err != nil {
			m.log.WithError(err).Warn("The scheduled switchover failed")
		}
	}()
	return nil
}
