package agent

import (
	"context"
	"net"
	"net/http"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/store"
)

// Config is what stays fixed while an agent runs.
type Config struct {
	postgres.Config
	Cluster string
	// FullName is the namespace and name of the resource. It is empty outside Kubernetes.
	FullName string
	// Address is how peers and clients reach this member.
	Address report.Address
	// Listener carries the peers' mutual TLS and, in plain HTTP, /metrics and Routes.
	Listener net.Listener
	Routes   func(*Agent, *http.ServeMux)
	// Node is that of a pod.
	Node string
	// Claim is the UID of the volume's claim, if it has one.
	Claim string
	Store store.Store
	// Home gives the store's, or nothing before that is known. It does no I/O.
	Home func() desired.Home
	// Departing, if set, is called when the member has left and no other leads.
	Departing func(context.Context)
	// Performing, if set, is called by Perform, and must call perform and return its result.
	Performing func(o operation.Operation, perform func() error) error
	// Archiver is the path of that program.
	Archiver string
}
