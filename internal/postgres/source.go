package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/stream"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/tcp"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// sitesSetting is in the configuration of every server that says farewell, and looks after other sites' slots.
	sitesSetting = "howdah.sites"
	// lookLimit is well below the time for which a look counts.
	lookLimit = 5 * time.Second
	// otherHostsWait is how long the rest of a source's hosts are waited for, once one has answered.
	otherHostsWait = 300 * time.Millisecond
	// stallTime is how long no WAL must have come before the source is asked whether it still has that.
	stallTime = 3 * time.Second

	undefinedObject = "42704"
)

var errNoSource = errors.New("there is no server to follow, or its Secrets are not there yet")

// LookOrder says what a look at the source is for.
type LookOrder struct {
	// Site is the id of a standby cluster, for which the source is to keep a slot. It is empty in any other cluster.
	Site string
	// SystemID is that of the cluster's data, if it has any.
	SystemID string
	// Leads says that this member is the one to stream on that slot.
	Leads bool
	// HasData says that its WAL can be compared with the source's.
	HasData bool
	// Rejoined says that the cluster was demoted, and that all its members follow the source again.
	Rejoined bool
}

// sourceRoute is how a member reaches the source's WAL.
type sourceRoute struct{ address, slot string }

// sourceLink is the agent's own connection to the source. Its mutex is held throughout a look.
type sourceLink struct {
	mutex  sync.Mutex
	server desired.Server
	host   *sourceHost
	// streamedAt is when this member was last seen to take WAL, or was asked about that.
	streamedAt time.Time
	dropped    ha.Position
}

// sourceHost is one of the source's servers, as it last answered.
type sourceHost struct {
	address   string
	conn      *pgconn.PgConn
	origin    stream.Origin
	handsOver bool
	// slot has been seen to be there, and tidied says that the slot for a former site has been dealt with.
	slot   string
	tidied bool
}

func (h *sourceHost) isPrimary() bool { return h.conn.ParameterStatus("in_hot_standby") == "off" }

func (h *sourceHost) identify(ctx context.Context) (err error) {
	h.origin, err = stream.Identify(ctx, h.conn, stream.AnyTimeline)
	return err
}

func (h *sourceHost) close() {
	if h != nil {
		h.conn.Conn().Close()
	}
}

// LookAtSource asks the source where its WAL ends, and sees to it that this member streams from the
// right host and slot. The look that it gives is good even with an error.
func (s *Server) LookAtSource(ctx context.Context, order LookOrder) (ha.SourceLook, error) {
	link := &s.source
	link.mutex.Lock()
	defer link.mutex.Unlock()
	look := ha.SourceLook{At: clock.Now()}
	limited, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	view := s.View()
	if view.Streaming || link.streamedAt.IsZero() {
		link.streamedAt = time.Now()
	}
	if err := s.askSource(limited, view.Streaming); err != nil {
		return look, err
	}
	host := link.host
	look.SystemID = host.origin.SystemID
	look.Primary = host.isPrimary()
	look.HandsOver = host.handsOver
	look.History = wal.Shorten(host.origin.History)
	if order.Site == "" || order.SystemID != "" && order.SystemID != look.SystemID {
		return look, nil
	}

	slotErr := s.keepSlotOnSource(limited, order, view.Streaming)
	routeErr := s.setRoute(ctx, order)
	var compareErr error
	if order.HasData && !view.Streaming {
		compareErr = s.compareWithSource(limited, &look, view.Replayed)
	}
	return look, errors.Join(slotErr, routeErr, compareErr)
}

// HangUpOnSource ends the connection that looks use.
func (s *Server) HangUpOnSource() {
	s.source.mutex.Lock()
	defer s.source.mutex.Unlock()
	s.source.host.close()
	s.source.host = nil
}

// askSource stays with a primary from which WAL arrives, and otherwise asks every host.
func (s *Server) askSource(ctx context.Context, streaming bool) error {
	link := &s.source
	source := s.desired().SourceToFollow()
	if source == nil || source.Server == nil {
		return errNoSource
	}
	server := *source.Server
	addresses := server.Addresses()
	if host := link.host; host != nil && link.server == server && host.identify(ctx) == nil {
		if len(addresses) == 1 || host.isPrimary() && streaming {
			return nil
		}
	}
	link.host.close()
	link.server = server
	var err error
	link.host, err = s.chooseHost(ctx, addresses)
	return err
}

// chooseHost takes the one that is furthest on. A deposed primary is on an earlier timeline than its successor.
func (s *Server) chooseHost(ctx context.Context, addresses []string) (best *sourceHost, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		host *sourceHost
		err  error
	}
	answers := make(chan answer)
	for _, address := range addresses {
		go func() {
			host, err := s.meetHost(ctx, address)
			answers <- answer{host, err}
		}()
	}
	for range addresses {
		next := <-answers
		switch {
		case next.err != nil:
			err = errors.Join(err, next.err)
		case best == nil:
			best = next.host
			defer time.AfterFunc(otherHostsWait, cancel).Stop()
		case next.host.isBetterThan(best):
			best.close()
			best = next.host
		default:
			next.host.close()
		}
	}
	if best == nil {
		return nil, err
	}
	return best, nil
}

func (h *sourceHost) isBetterThan(other *sourceHost) bool {
	end, otherEnd := h.origin.History.End, other.origin.History.End
	if end.Timeline == otherEnd.Timeline && h.isPrimary() != other.isPrimary() {
		return h.isPrimary()
	}
	// Of two that are level, every look must choose the same.
	return end.After(otherEnd) || end == otherEnd && h.address < other.address
}

func (s *Server) meetHost(ctx context.Context, address string) (*sourceHost, error) {
	conn, err := s.dialSource(ctx, address)
	if err != nil {
		return nil, err
	}
	host := &sourceHost{address: address, conn: conn}
	err = conn.Exec(ctx, "SHOW "+sitesSetting).Close()
	host.handsOver = err == nil
	if err == nil || isRefusal(err, undefinedObject) {
		err = host.identify(ctx)
	}
	if err != nil {
		host.close()
		return nil, err
	}
	return host, nil
}

// sourceConfig logs in to one of the source's hosts, for SQL.
func (s *Server) sourceConfig(address string) (*pgx.ConnConfig, error) {
	source := s.desired().SourceToFollow()
	if source == nil || source.Server == nil {
		return nil, errNoSource
	}
	server := source.Server.At(address)
	s.files.Lock()
	_, err := replaceFile(s.runFile(sourceCA), server.CA)
	s.files.Unlock()
	if err != nil {
		return nil, err
	}
	conninfo := server.Conninfo(s.runFile("no-password"), s.runFile(sourceCA), desired.RequireAuthSince)
	config, err := clientConfig(conninfo)
	if err != nil {
		return nil, err
	}
	config.Password = server.Login.Password
	config.DialFunc = tcp.Impatient(stream.SilenceLimit).DialContext
	return config, nil
}

// dialSource logs in to one of the source's hosts, for replication.
func (s *Server) dialSource(ctx context.Context, address string) (*pgconn.PgConn, error) {
	config, err := s.sourceConfig(address)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "true"
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// keepSlotOnSource makes none on a source that is not Howdah, where nothing would limit what it retains.
func (s *Server) keepSlotOnSource(ctx context.Context, order LookOrder, streaming bool) error {
	host := s.source.host
	if named := s.desired().SourceToFollow().SlotName(); named != "" || !host.handsOver {
		host.slot = named
		return nil
	}
	name := siteSlots + order.Site
	if host.slot != name || !streaming {
		host.slot = ""
		if err := stream.MakeSlot(ctx, host.conn, name); err != nil {
			return fmt.Errorf("make this cluster's slot on the source: %w", err)
		}
		host.slot = name
	}
	if order.Rejoined && host.isPrimary() && !host.tidied {
		host.tidied = true
		return stream.DropSlot(ctx, host.conn, formerSiteSlot)
	}
	return nil
}

// setRoute has a receiver that streams from the source take up what a look has found.
func (s *Server) setRoute(ctx context.Context, order LookOrder) error {
	route := sourceRoute{address: s.source.host.address}
	if order.Leads {
		route.slot = s.source.host.slot
	}
	s.files.Lock()
	s.mutex.Lock()
	changed := s.route != route
	s.route = route
	role := s.assigned
	s.mutex.Unlock()
	outdated := role.Upstream.Name == ha.Source && (role.Address != route.address || role.Slot != route.slot)
	var err error
	if outdated {
		role.Address, role.Slot = route.address, route.slot
		err = s.writeRole(role)
	}
	s.files.Unlock()
	if current := s.currentIntake(); changed && current.upstream.Name == ha.Source {
		current.receiver.Reconnect()
	}
	if err != nil || !outdated || s.role() == ha.RoleStopped {
		return err
	}
	return s.supervisor().Signal(ctx, syscall.SIGHUP)
}

func (s *Server) currentRoute() sourceRoute {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.route
}

// compareWithSource finds out why no WAL arrives.
func (s *Server) compareWithSource(ctx context.Context, look *ha.SourceLook, replayed ha.LSN) error {
	link := &s.source
	held, err := wal.End(s.DataDir, replayed)
	if err != nil {
		return fmt.Errorf("read this member's WAL: %w", err)
	}
	look.Held = held
	isBehind := held.Parting(look.History) == held.End && look.History.End.LSN > held.End.LSN
	if isBehind && time.Since(link.streamedAt) > stallTime {
		link.streamedAt = time.Now()
		if err := s.askForWAL(ctx, held.End); err != nil {
			return err
		}
	}
	look.Dropped = isBehind && link.dropped == held.End
	return nil
}

// askForWAL uses a connection of its own, which a stream leaves unfit for anything else.
func (s *Server) askForWAL(ctx context.Context, after ha.Position) error {
	link := &s.source
	link.dropped = ha.Position{}
	conn, err := s.dialSource(ctx, link.host.address)
	if err != nil {
		return err
	}
	defer conn.Conn().Close()
	size := s.currentConfiguration().data.control.SegmentSize
	has, err := stream.HasWAL(ctx, conn, link.host.origin, after.LSN, size)
	if err == nil && !has {
		link.dropped = after
	}
	return err
}

// routeConfig is the login at the host of the source that the member follows now.
func (s *Server) routeConfig() (*pgx.ConnConfig, error) {
	route := s.currentRoute()
	if route.address == "" {
		return nil, errors.New("the source has not answered yet")
	}
	return s.sourceConfig(route.address)
}

// sourceDialer is for an agent that takes the source's WAL itself.
func (s *Server) sourceDialer(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.routeConfig()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "true"
	config.RuntimeParams["application_name"] = "howdah " + s.Name
	config.RuntimeParams["wal_sender_timeout"] = senderTimeout
	return pgconn.ConnectConfig(ctx, &config.Config)
}
