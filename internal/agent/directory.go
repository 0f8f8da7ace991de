package agent

import (
	"context"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// directory is what is known of the other members besides their statuses.
type directory struct {
	addresses map[string]report.Address
	// seenAt is when each was last heard, or first heard of.
	seenAt   map[string]time.Time
	replayed map[string]ha.LSN
	// boots tells one run of each member's agent from the next.
	boots map[string]uint64
	// withData are those that registered with data. It means nothing until registrationsRead is set.
	withData          []string
	registrationsRead bool
	// names are those that should be members, this one included.
	names []string
}

func newDirectory(saved map[string]volume.Address) directory {
	d := directory{
		addresses: map[string]report.Address{},
		seenAt:    map[string]time.Time{},
		replayed:  map[string]ha.LSN{},
		boots:     map[string]uint64{},
	}
	for name, address := range saved {
		d.addresses[name] = report.Address(address)
		d.seenAt[name] = time.Now()
	}
	return d
}

// toSave gives the addresses as the volume keeps them.
func (d *directory) toSave() map[string]volume.Address {
	saved := make(map[string]volume.Address, len(d.addresses))
	for name, address := range d.addresses {
		saved[name] = volume.Address(address)
	}
	return saved
}

// hear passes a peer's message on to the machine, and notes what came with it.
func (a *Agent) hear(envelope *peer.Envelope) {
	if !a.sharesRecord(envelope) {
		return
	}
	name := envelope.Member.Name
	last, _ := a.machine.Peer(name)
	crowdingChanged := last != nil && last.CrowdedOut != envelope.CrowdedOut
	a.machine.Hear(clock.Now(), &envelope.Message)

	lastBoot := a.members.boots[name]
	restarted := lastBoot != 0 && lastBoot != envelope.Sent.Boot
	if restarted {
		a.network.Redial(name)
	}
	a.members.boots[name] = envelope.Sent.Boot
	a.members.seenAt[name] = time.Now()
	a.members.replayed[name] = envelope.Replayed
	if a.members.addresses[name] != envelope.Address || crowdingChanged {
		a.members.addresses[name] = envelope.Address
		a.refreshSpec()
	}
}

// announce sends this member's status to every peer.
func (a *Agent) announce(ctx context.Context) {
	a.refreshSpec()
	a.network.Send(ctx, a.peerAddresses(), func(to string) *peer.Envelope {
		return &peer.Envelope{
			Message:  a.machine.Message(to),
			Home:     a.residence.home,
			Address:  a.config.Address,
			Replayed: a.view.Replayed,
		}
	})
}

// startSave writes the machine's state to the volume, with what the agent keeps there.
func (a *Agent) startSave(held ha.Volume) {
	state := volume.State{
		Name:       a.config.Name,
		Claim:      a.config.Claim,
		Volume:     held,
		Addresses:  a.members.toSave(),
		Home:       a.residence.home,
		Address:    volume.Address(a.config.Address),
		CopiedFrom: a.residence.copiedFrom,
		FullName:   a.config.FullName,
		Renamed:    a.residence.renamed,
		MadeUnder:  a.madeUnder,
	}
	go func() {
		err := a.volume.Save(state)
		a.post(func() {
			a.noteFailure(&a.failures.save, "Could not write to the volume", err)
			a.machine.SaveDone(clock.Now(), err == nil)
		})
	}()
}

// peerAddresses covers those that should be members, and those that still matter.
func (a *Agent) peerAddresses() map[string]report.Address {
	record := &a.machine.Status().Record
	addresses := make(map[string]report.Address, len(a.members.addresses))
	for name, address := range a.members.addresses {
		if name == a.config.Name {
			continue
		}
		_, heard := a.machine.Peer(name)
		inRecord := name == record.Leader.Name || isVoter(record, name) || record.Aside.Has(name)
		if heard || inRecord || slices.Contains(a.members.names, name) {
			addresses[name] = address
		}
	}
	return addresses
}

func isVoter(record *ha.Record, name string) bool {
	return slices.ContainsFunc(record.Quorum.Voters, func(voter ha.Member) bool { return voter.Name == name })
}
