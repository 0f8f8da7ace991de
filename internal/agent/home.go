package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"path"

	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// residence keeps a member apart from the cluster that it was copied from, and from any
// copy of its own.
type residence struct {
	// home is empty on a host that has moved, until its store has answered.
	home desired.Home
	// moved is set if the volume was last used somewhere else. What it remembers of the
	// other members, and any registration that names no home, may then be its original's.
	moved bool
	// copiedFrom is the id of the cluster of which this one is a copy.
	copiedFrom string
	// renamed says that the original has another name.
	renamed bool
}

// settleIn compares where a volume was last used with where it is now, and takes from
// its state all that belongs to the old place. It is given the home if that is known.
func settleIn(saved *volume.State, home desired.Home, address report.Address, holder string) residence {
	inPod := holder != ""
	// A pod gets a new address whenever it starts, so only on a host does that show a move.
	newAddress := !inPod && saved.Address != volume.Address{} && saved.Address != volume.Address(address)
	newHome := home.Differs(saved.Home)
	r := residence{home: home, moved: saved.Copied || newAddress || newHome, copiedFrom: saved.CopiedFrom}
	if !r.moved {
		r.home = cmp.Or(home, saved.Home)
		return r
	}
	saved.Addresses = nil
	if saved.Copied || inPod && newHome {
		saved.CopyOf = cmp.Or(saved.CopyOf, saved.Record.Cluster)
	}
	if inPod && newHome && saved.Record.Cluster != "" {
		r.copiedFrom = saved.Record.Cluster
		saved.Record.Cluster = idOfCopy(r.copiedFrom, holder)
		saved.ID = ""
	}
	return r
}

// noteName comes after settleIn. A copy whose original's name is not known counts as renamed.
func (r *residence) noteName(saved *volume.State, fullName, holder string) {
	newHome := r.home.Differs(saved.Home)
	hasOtherName := saved.FullName != "" && saved.FullName != fullName
	mayHaveOtherName := saved.FullName == "" && fullName != "" && newHome
	record := &saved.Record
	if hasOtherName && record.Cluster != "" {
		record.RenameMembers(path.Base(saved.FullName), path.Base(fullName))
		if !newHome {
			r.copiedFrom = record.Cluster
			record.Cluster = idOfCopy(r.copiedFrom, holder)
		}
	}
	r.renamed = hasOtherName || mayHaveOtherName || saved.Renamed && record.Detached == ""
}

// idOfCopy gives a copy of a cluster an id of its own, and with it an archive of its own.
// Every member works out the same one without asking another.
func idOfCopy(original, holder string) string {
	sum := sha256.Sum256([]byte(original + "\x00" + holder))
	return ha.NewID(binary.BigEndian.Uint64(sum[:]))
}

// claim makes a record that was copied along with a namespace this cluster's own.
func (r residence) claim(record *store.RecordValue, holder string) {
	inPod := holder != ""
	writtenElsewhere := r.home.Differs(record.Home)
	ofOriginal := record.Cluster != "" && record.Cluster == r.copiedFrom
	if inPod && (writtenElsewhere || ofOriginal) {
		record.Cluster = idOfCopy(record.Cluster, holder)
	}
}

// followHome takes the home that the store last gave. That changes when etcd is restored.
func (a *Agent) followHome() {
	home := a.config.Home()
	if home == "" || home == a.residence.home {
		return
	}
	a.residence.home = home
	a.machine.SaveAgain()
}

// admits asks the loop about a new connection.
func (a *Agent) admits(envelope *peer.Envelope) bool {
	admitted, _ := ask(a, func() bool { return a.sharesRecord(envelope) })
	return admitted
}

// sharesRecord reports whether a message comes from a member that uses the same record.
func (a *Agent) sharesRecord(envelope *peer.Envelope) bool {
	if envelope.Home != "" && a.residence.home != "" {
		return envelope.Home == a.residence.home
	}
	// An agent that has never reached its store knows no home, and the first release sent
	// none. Such a member is known by the address that it has here.
	known, ok := a.members.addresses[envelope.Member.Name]
	return ok && known == envelope.Address
}

// trusts reports whether a registration was written at this home, and not copied to it.
func (r residence) trusts(entry store.Registration) bool {
	if entry.Home == "" {
		return !r.moved
	}
	return entry.Home == r.home
}
