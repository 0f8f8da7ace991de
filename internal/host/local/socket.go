package local

import (
	"net"
	"os"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/host/standalone"
)

// Rules in spec.hba may keep the superuser off the network. howdah psql then uses a
// member's socket, as it does in a pod.

// socket gives the directory and the port, joined as an address.
func (m *member) socket() string {
	uid := os.Geteuid()
	if uid == 0 {
		uid = nobody
	}
	_, port, _ := net.SplitHostPort(m.orders.File.Address.Postgres)
	return net.JoinHostPort(standalone.RunDir(uid, m.orders.File.DataDir), port)
}

// ownerMappings admit root to the sockets of its members, which run as nobody.
func ownerMappings() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	return []string{"howdah root " + desired.SuperuserName}
}
