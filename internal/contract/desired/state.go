// Package desired defines the one document that tells agents what to run. The
// operator writes it into a Secret; elsewhere it is made from a file.
package desired

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// Format is the version of the encoded document.
const Format = 1

// Defaults of the two timers of the protocol.
const (
	DefaultFailureTimeout = 2 * time.Second
	DefaultLeaseDuration  = 10 * time.Second
)

// The roles that Howdah makes for itself in a cluster declared by a resource.
const (
	SuperuserName   = "postgres"
	ReplicationName = "howdah_replication"
)

// PeerName is the DNS name in every internal certificate.
const PeerName = "peer.howdah.internal"

// State is what every member of one cluster should be.
type State struct {
	Format int `json:"format"`
	// Home is that of the namespace for which the operator wrote the state, and Holder the
	// UID of the record's ConfigMap there. Both are empty outside Kubernetes.
	Home   Home   `json:"home,omitempty"`
	Holder string `json:"holder,omitempty"`
	Origin Origin `json:"origin,omitzero"`
	// Members are those that should exist. Empty means all that have registered.
	Members []Member `json:"members,omitempty"`
	// Priority, NeverLead and Arbiter are the reader's own, where Members is empty.
	Priority  int  `json:"priority,omitempty"`
	NeverLead bool `json:"neverLead,omitempty"`
	Arbiter   bool `json:"arbiter,omitempty"`
	// NeverVote keeps commits from waiting for the reader.
	NeverVote bool `json:"neverVote,omitempty"`
	// Place is the reader's own on a host. In pods, Zones gives that of each member's node, and
	// SingleNode says that Kubernetes has no other node.
	Place      ha.Place          `json:"place,omitzero"`
	Zones      map[string]string `json:"zones,omitempty"`
	SingleNode bool              `json:"singleNode,omitempty"`
	// MayHoldData names members whose claims are older than the record's holder.
	MayHoldData []string `json:"mayHoldData,omitempty"`

	Mode           ha.Mode       `json:"mode"`
	Acks           int           `json:"acks"`
	FailureTimeout time.Duration `json:"failureTimeout"`
	LeaseDuration  time.Duration `json:"leaseDuration"`
	Paused         bool          `json:"paused,omitempty"`

	// Operations are those that run. Add one with Assign, and read them with Assigned.
	Operations []operation.Operation `json:"operations,omitempty"`
	// Request is their change of leader, for agents of the first release.
	Request ha.Request `json:"request,omitzero"`

	// Version is the major version that the programs must have; 0 takes any.
	Version int `json:"version,omitempty"`
	// Programs are those of each version, where the reader has more than one. They are its own, and not stored.
	Programs []Programs `json:"programs,omitempty"`
	// ProgramsFault says why those for an upgrade cannot be used.
	ProgramsFault string         `json:"programsFault,omitempty"`
	Upgrade       Upgrade        `json:"upgrade,omitzero"`
	Online        ha.OnlineOrder `json:"online,omitzero"`
	// Initdb holds long options such as "--encoding=UTF8". Checksums are always on.
	Initdb     []string          `json:"initdb,omitempty"`
	Copies     Copies            `json:"copies,omitzero"`
	Parameters map[string]string `json:"parameters,omitempty"`
	// Derived names the Parameters that were worked out from sizes, and which nobody declared.
	Derived []string `json:"derived,omitempty"`
	// HBA holds whole lines of pg_hba.conf. They follow Howdah's own, which
	// admit only the agent and replication.
	HBA []string `json:"hba,omitempty"`
	// Ident holds whole lines of pg_ident.conf.
	Ident []string `json:"ident,omitempty"`
	// PatroniMetrics adds Patroni's metrics to the agent's.
	PatroniMetrics bool `json:"patroniMetrics,omitempty"`
	// Monitoring holds the user's own metrics.
	Monitoring Monitoring `json:"monitoring,omitzero"`
	// VolumeBytes sizes the caps on retained WAL; 0 means the file system's size.
	VolumeBytes int64 `json:"volumeBytes,omitempty"`
	// ArbiterBytes is the size of the arbiter's volume; 0 means its file system's.
	ArbiterBytes int64 `json:"arbiterBytes,omitempty"`

	// Superuser is the role that initdb makes, as which the agent logs in locally.
	Superuser string `json:"superuser"`
	// Replication is the role that standbys use, which the agent creates. With
	// Server set it logs in by the Internal certificate and needs no password.
	Replication Login      `json:"replication"`
	Users       users.Spec `json:"users,omitzero"`
	// Edition orders the specs that Users come from.
	Edition users.Edition `json:"edition,omitzero"`

	// ReplicationTLS holds libpq's settings for standbys, where Server is absent.
	ReplicationTLS map[string]string `json:"replicationTLS,omitempty"`
	// Server is PostgreSQL's certificate and the CA that verifies it. If it is
	// absent, TLS is left to Parameters.
	Server KeyPair `json:"server,omitzero"`
	// ServerName is the name in that certificate which standbys verify.
	ServerName string `json:"serverName,omitempty"`
	// Internal identifies members to each other: valid for clients and servers,
	// with Replication's name as common name and PeerName as DNS name.
	Internal KeyPair `json:"internal"`
	// Etcd replaces the Kubernetes API as the store of a cluster in pods.
	Etcd *Etcd `json:"etcd,omitempty"`

	// Drain is set if the cluster has poolers.
	Drain Drain `json:"drain,omitzero"`

	Backup Backup `json:"backup,omitzero"`
	Orders Orders `json:"orders,omitzero"`
	// Source replaces initdb.
	Source *Source `json:"source,omitempty"`
	// Followed is the last source of a standby cluster, if that has been taken out. The cluster
	// goes on following it until it is promoted.
	Followed *Source `json:"followed,omitempty"`
}

// WantsStandby reports whether the cluster is to follow its source.
func (s State) WantsStandby() bool { return s.Source != nil && s.Source.Standby }

// SourceToFollow gives that of a standby cluster, or nil.
func (s State) SourceToFollow() *Source { return cmp.Or(s.Followed, s.Source) }

// Member holds what differs between members.
type Member struct {
	Name      string `json:"name"`
	Priority  int    `json:"priority,omitempty"`
	NeverLead bool   `json:"neverLead,omitempty"`
	// Arbiter marks a member that keeps only recent WAL, and runs no PostgreSQL.
	Arbiter bool `json:"arbiter,omitempty"`
	// Restart is the postmaster that an operation.Restart is to end, for agents of the first release.
	Restart string `json:"restart,omitempty"`
}

// Copies says how a member on a host lays its data out, and how it is cloned.
type Copies struct {
	// InitdbWALDir is where the first data has its WAL, and WALDir where a clone does. Each stands in for the other.
	InitdbWALDir string `json:"initdbWALDir,omitempty"`
	WALDir       string `json:"walDir,omitempty"`
	// Tablespaces gives this member's directory for each of the leader's that is to differ.
	Tablespaces map[string]string `json:"tablespaces,omitempty"`
	// MaxRate is that option of pg_basebackup.
	MaxRate string `json:"maxRate,omitempty"`
	// Methods are tried in order, before pg_basebackup.
	Methods []Method `json:"methods,omitempty"`
}

// Login is a role's name and clear password.
type Login struct {
	Name     string `json:"name"`
	Password string `json:"password,omitempty"`
}

// KeyPair is a certificate, its key, and the CAs to trust, all in PEM.
type KeyPair struct {
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Etcd says how to reach a cluster's keys in etcd.
type Etcd struct {
	Endpoints []string `json:"endpoints"`
	// Prefix is this cluster's own, and ends in a slash.
	Prefix string  `json:"prefix"`
	Login  Login   `json:"login,omitzero"`
	TLS    KeyPair `json:"tls,omitzero"`
}

// IsArbiter reports whether the reader of the state, given its name, keeps only WAL.
func (s State) IsArbiter(name string) bool {
	return s.Arbiter || slices.ContainsFunc(s.Members, func(m Member) bool { return m.Name == name && m.Arbiter })
}

// Encode gives the same bytes for the same state.
func (s State) Encode() ([]byte, error) {
	s.Format = Format
	data, err := json.Marshal(s)
	if err != nil {
		return nil, fmt.Errorf("encode the desired state: %w", err)
	}
	return data, nil
}

// Decode reads an encoded state. Fields that a newer writer added are passed over.
func Decode(data []byte) (State, error) {
	var s State
	if err := json.Unmarshal(data, &s); err != nil {
		return State{}, fmt.Errorf("decode the desired state: %w", err)
	}
	if s.Format != Format {
		return State{}, fmt.Errorf("the desired state has format %d, and this program reads %d", s.Format, Format)
	}
	return s, nil
}

// Revision names a state's settings, users and keys, so that a report can say
// which it has applied. What only steers or watches the members is left out.
func (s State) Revision() string {
	s.Format = Format
	s.Members = nil
	s.Zones = nil
	s.SingleNode = false
	s.MayHoldData = nil
	s.Operations = nil
	s.Request = ha.Request{}
	s.Orders = Orders{}
	s.Source = nil
	s.Followed = nil
	s.Arbiter = false
	s.Holder = ""
	s.Programs = nil
	s.ProgramsFault = ""
	s.Upgrade = Upgrade{}
	s.Online = ha.OnlineOrder{}
	s.Origin.Unproven = false
	s.Derived = nil
	s.Edition = users.Edition{}
	s.Monitoring = Monitoring{}
	data, _ := json.Marshal(s) // no field can fail
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
