package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const registrationFormat = 1

// registration is a member's entry in the store.
type registration struct {
	Format int `json:"format"`
	report.Address
	// Home is where the entry was written. In a copy of the store it is the original's.
	Home desired.Home `json:"home,omitempty"`
	// HasData keeps initdb from running if the record alone is lost.
	HasData bool `json:"hasData,omitempty"`
}

// decodeRegistration takes a member to have data if its entry cannot tell.
func decodeRegistration(value []byte) (entry registration, err error) {
	if err = json.Unmarshal(value, &entry); entry.Format > registrationFormat {
		err = fmt.Errorf("a registration has format %d, and this agent reads %d", entry.Format, registrationFormat)
	}
	entry.HasData = entry.HasData || err != nil
	return entry, err
}

// DecodeAddress reads a member's address from its stored registration, unless that was
// copied from another home.
func DecodeAddress(value []byte, home desired.Home) (report.Address, error) {
	entry, err := decodeRegistration(value)
	if home.Differs(entry.Home) {
		return report.Address{}, errors.New("the registration was copied from another cluster")
	}
	return entry.Address, err
}

// directory is what is known of the other members besides their statuses.
type directory struct {
	addresses map[string]report.Address
	// seenAt is when each was last heard, or first heard of.
	seenAt   map[string]time.Time
	replayed map[string]ha.LSN
	boots    map[string]uint64
	// withData are those that registered with data, once read is set.
	withData []string
	read     bool
	names    []string
}

func newDirectory(saved map[string]report.Address) directory {
	d := directory{addresses: map[string]report.Address{}, seenAt: map[string]time.Time{}, replayed: map[string]ha.LSN{}, boots: map[string]uint64{}}
	for name, address := range saved {
		d.addresses[name], d.seenAt[name] = address, time.Now()
	}
	return d
}

func (a *Agent) hear(envelope *peer.Envelope) {
	if !a.isFellow(envelope) {
		return
	}
	name, d := envelope.Member.Name, &a.members
	a.machine.Hear(clock.Now(), &envelope.Message)
	if last := d.boots[name]; last != 0 && last != envelope.Sent.Boot {
		a.network.Redial(name)
	}
	d.boots[name] = envelope.Sent.Boot
	d.seenAt[name], d.replayed[name] = time.Now(), envelope.Replayed
	if d.addresses[name] != envelope.Address {
		d.addresses[name] = envelope.Address
		a.refreshSpec()
	}
}

func (a *Agent) announce(ctx context.Context) {
	a.refreshSpec()
	a.network.Send(ctx, a.peerAddresses(), func(to string) *peer.Envelope {
		return &peer.Envelope{
			Message: a.machine.Message(to), Home: a.residence.home, Address: a.config.Address, Replayed: a.view.Replayed,
		}
	})
}

func (a *Agent) save(held ha.Volume) {
	state := volume.State{
		Name: a.config.Name, Claim: a.config.Claim, Volume: held, Addresses: maps.Clone(a.members.addresses),
		Home: a.residence.home, Address: a.config.Address, CopiedFrom: a.residence.copiedFrom, MadeUnder: a.madeUnder,
	}
	go func() {
		err := a.volume.Save(state)
		a.post(func() {
			a.noteFailure(&a.lanes.saveFailure, "Could not write to the volume", err)
			a.machine.SaveDone(clock.Now(), err == nil)
		})
	}()
}

// followStore wakes the machine at every change, and keeps the registrations.
func (a *Agent) followStore(ctx context.Context) {
	go func() {
		for changes := a.config.Store.Watch(ctx); ; {
			select {
			case <-ctx.Done():
				return
			case <-changes:
				a.post(a.machine.StoreChanged)
				wake.Up(a.registrationDue)
			}
		}
	}()
	for ctx.Err() == nil {
		again := time.Minute
		if err := a.register(ctx); err != nil {
			a.config.Log.WithError(err).Debug("Could not register")
			again = 500 * time.Millisecond
		}
		select {
		case <-ctx.Done():
		case <-time.After(again):
		case <-a.registrationDue:
			// Most changes are an election's, whose requests should go first.
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (a *Agent) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	entries, err := a.config.Store.Members(ctx)
	if err != nil {
		return err
	}
	own, err := ask(a, func() registration {
		a.followHome()
		a.readRegistrations(entries)
		status := a.machine.Status()
		hasData := status.Data != ha.DataEmpty && status.Record.SystemID != ""
		return registration{Format: registrationFormat, Address: a.config.Address, Home: a.residence.home, HasData: hasData}
	})
	if err != nil {
		return err
	}
	value, err := json.Marshal(own)
	if err != nil || bytes.Equal(value, entries[a.config.Name]) {
		return err
	}
	a.metrics.storeWrites.Inc()
	return a.config.Store.Register(ctx, a.config.Name, value)
}

func (a *Agent) readRegistrations(entries map[string][]byte) {
	d := &a.members
	d.withData, d.read = nil, true
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry, err := decodeRegistration(entries[name])
		if name == a.config.Name {
			continue
		} else if entry.HasData {
			d.withData = append(d.withData, name)
		}
		if err != nil || !a.residence.trusts(entry) {
			continue
		}
		if _, heard := a.machine.Peer(name); !heard {
			d.addresses[name] = entry.Address
		}
		if d.seenAt[name].IsZero() {
			d.seenAt[name] = time.Now()
		}
	}
	a.refreshSpec()
}

// peerAddresses covers those that should be members, and those that still matter.
func (a *Agent) peerAddresses() map[string]report.Address {
	record := &a.machine.Status().Record
	addresses := make(map[string]report.Address, len(a.members.addresses))
	for name, address := range a.members.addresses {
		_, heard := a.machine.Peer(name)
		if name != a.config.Name && (heard || slices.Contains(a.members.names, name) || name == record.Leader.Name || isVoter(record, name)) {
			addresses[name] = address
		}
	}
	return addresses
}

func isVoter(record *ha.Record, name string) bool {
	return slices.ContainsFunc(record.Quorum.Voters, func(voter ha.Member) bool { return voter.Name == name })
}
