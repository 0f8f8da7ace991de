package agent

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// absenceLimit is how long a silent member counts where no list names the members.
const absenceLimit = 30 * time.Minute

// spec gives the machine's part of the desired state.
func (a *Agent) spec(record *ha.Record) ha.Spec {
	state := &a.state
	own := a.ownEntry()
	// Until the registrations have been read, another member may hold data, and this one must not run initdb.
	mayLackData := !a.members.registrationsRead && record.SystemID == ""
	spec := ha.Spec{
		Mode:           state.Mode,
		Acks:           state.Acks,
		FailureTimeout: state.FailureTimeout,
		LeaseDuration:  state.LeaseDuration,
		DrainTimeout:   state.Drain.Timeout,
		Paused:         state.Paused,
		Members:        a.memberNames(record),
		MayHoldData:    slices.Concat(state.MayHoldData, a.members.withData),
		Priority:       own.Priority,
		NeverLead:      own.NeverLead || mayLackData || a.view.LacksTablespace,
		NeverVote:      state.NeverVote,
		Place:          a.place(),
		Arbiter:        a.Arbiter(),
		Archives:       len(state.Backup.Storages) > 0 && !record.Standby && !a.Arbiter(),
		Withheld:       a.withheld(record),
		Standby:        state.WantsStandby(),
		FromArchive:    a.followsArchive(),
		Delayed:        a.takesStreamItself(),
		Unarchived:     a.lacksLastWAL(record),
		CanRun:         a.canRun(),
		Upgrade:        a.upgrade.prepared.order.UpgradeOrder,
		Online:         state.Online,
		Imported:       a.hasImported(),
		Mirror:         a.mirrorForSpec(record),
	}
	if restore, isOwn := a.ownRestore(); isOwn {
		spec.Restore = restore.Sequence
	}
	return spec
}

// ownEntry says how this member may lead. One that a list of members leaves out may not.
func (a *Agent) ownEntry() desired.Member {
	for _, member := range a.state.Members {
		if member.Name == a.config.Name {
			return member
		}
	}
	unlisted := len(a.state.Members) > 0
	return desired.Member{Priority: a.state.Priority, NeverLead: a.state.NeverLead || unlisted}
}

// memberNames gives those that should be members, in order. Plain hosts have no list,
// so there it gives those that have been seen lately, and those that the record needs.
func (a *Agent) memberNames(record *ha.Record) []string {
	var names []string
	for _, member := range a.state.Members {
		names = append(names, member.Name)
	}
	if len(names) == 0 {
		names = append(names, a.config.Name)
		for name, seenAt := range a.members.seenAt {
			if time.Since(seenAt) < absenceLimit || name == record.Leader.Name {
				names = append(names, name)
			}
		}
		for _, voter := range record.Quorum.Voters {
			names = append(names, voter.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// refreshSpec passes the desired state and the members on to the machine and the engine.
func (a *Agent) refreshSpec() {
	record := &a.machine.Status().Record
	a.noteOrigin(record)
	spec := a.spec(record)
	a.machine.SetSpec(spec)

	a.members.names = spec.Members
	if len(record.Aside.Members) > 0 {
		a.members.names = slices.DeleteFunc(slices.Clone(spec.Members), record.Aside.Has)
	}
	// Members copy each other only where there is a primary, which makes their role.
	hasReplicator := !record.Standby && !record.Electing()
	peers := make(map[string]postgres.Peer, len(spec.Members))
	for name, address := range a.peerAddresses() {
		entry := postgres.Peer{Address: address.Postgres, Agent: address.API, Voter: isVoter(record, name)}
		entry.Apart = record.AreApart(a.config.Name, name)
		status, heard := a.machine.Peer(name)
		if status != nil {
			entry.Holds = status.End.LSN
		}
		if heard && !entry.Apart {
			entry.CrowdedOut = status.CrowdedOut
			entry.Serves = hasReplicator && status.Data == ha.DataReady && !status.Arbiter && !record.Aside.Has(name) &&
				(status.Role == ha.RolePrimary || status.Role == ha.RoleStandby)
		}
		peers[name] = entry
	}
	a.engine.SetPeers(peers)
	if !a.Arbiter() {
		a.server.SetSites(a.sites())
		a.server.SetImporting(record.Importing)
		a.server.SetAside(record.Aside.Has(a.config.Name))
		a.server.HoldSubscriptions(a.holdsSubscriptions(record))
	}
}
