// Package pod runs the agent as a sidecar on Kubernetes.
package pod

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/internal/store/kubestore"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
)

// requestTimeout is the least that a request is given. An API server that is slow gets more.
const requestTimeout = 3 * time.Second

// pod is what the downward API tells.
type pod struct {
	cluster, namespace, name, uid, ip, node string
	claims                                  []string
	home                                    desired.Home
	client                                  *kube.Client
	pace                                    store.Pace
	log                                     *logrus.Entry
	reporting                               trouble.Tracker
	// exposure is nil in a pooler's pod.
	exposure *exposure
	// ips has an address of each family. A pod of the first release is told only ip.
	ips []string
}

// Run returns when ctx ends, which hands nothing over, or when the supervisor
// has been told to stop and the member has left.
func Run(ctx context.Context) error {
	p, access, err := enter(ctx, "member")
	if err != nil {
		return err
	}
	p.claims, err = claimsInUse(p.claims, layout.DataDir+"/pgdata")
	if err != nil {
		return err
	}
	claim, err := p.remember(ctx, "claims", p.claimUIDs)
	if err != nil {
		return err
	}
	encoded, err := p.remember(ctx, layout.StateKey, p.readState)
	if err != nil {
		return err
	}
	p.exposure, err = p.recallExposure(ctx)
	if err != nil {
		return err
	}
	state, member, err := p.newAgent(access, encoded, string(claim))
	if err != nil {
		return forgetState(err)
	}
	if member.Arbiter() {
		// It has no supervisor, so SIGTERM is its own signal to leave.
		defer context.AfterFunc(ctx, member.Leave)()
		ctx = context.WithoutCancel(ctx)
	}
	ctx, restart := context.WithCancel(ctx)
	defer restart()
	p.followState(ctx, layout.Desired(p.cluster), state.Etcd, restart, func(encoded []byte) (*desired.Etcd, error) {
		next, err := p.decode(encoded)
		if err != nil {
			return nil, err
		}
		if err := p.checkHome(next.Home); err != nil {
			return nil, err
		}
		return next.Etcd, member.SetDesired(next)
	})
	go p.publish(ctx, member)
	return member.Run(ctx)
}

// claimsInUse goes by where the data has its WAL. While a volume for that is added or
// removed, a pod that is made again may have the spec's volumes, and not its member's.
func claimsInUse(mounted []string, dataDir string) ([]string, error) {
	walPath := filepath.Join(dataDir, "pg_wal")
	target, _ := os.Readlink(walPath)
	info, err := os.Lstat(walPath)
	switch {
	case err == nil && info.IsDir():
		return slices.DeleteFunc(mounted, func(volume string) bool { return volume == layout.WALVolume }), nil
	case strings.HasPrefix(target, layout.WALDir) && !slices.Contains(mounted, layout.WALVolume):
		return nil, errors.New("this member's WAL is on a volume that its pod lacks; the operator replaces the pod")
	}
	return mounted, nil
}

// forgetState removes the kept copy of a desired state that could not be used, so that the
// next start asks the API server whether it has been mended. It returns the cause.
func forgetState(cause error) error {
	removeErr := os.Remove(filepath.Join(layout.AgentDir, layout.StateKey))
	return errors.Join(cause, removeErr)
}

// enter finds out where a pod of the given kind is.
func enter(ctx context.Context, kind string) (*pod, *rest.Config, error) {
	kube.LogToLogrus()
	access, err := rest.InClusterConfig()
	if err != nil {
		return nil, nil, err
	}
	p := &pod{
		cluster:   os.Getenv(layout.EnvCluster),
		namespace: os.Getenv(layout.EnvNamespace),
		name:      os.Getenv(layout.EnvPod),
		uid:       os.Getenv(layout.EnvPodUID),
		ip:        os.Getenv(layout.EnvPodIP),
		node:      os.Getenv(layout.EnvNode),
		ips:       listVariable(layout.EnvPodIPs),
		claims:    listVariable(layout.EnvClaims),
	}
	p.log = logrus.WithFields(logrus.Fields{"cluster": p.cluster, kind: p.name})
	p.client, err = kube.New(access, p.namespace)
	if err != nil {
		return nil, nil, err
	}
	home, err := p.remember(ctx, "home", p.namespaceUID)
	p.home = desired.Home(home)
	return p, access, err
}

func listVariable(name string) []string {
	return strings.FieldsFunc(os.Getenv(name), func(r rune) bool { return r == ',' })
}

func (p *pod) namespaceUID(ctx context.Context) ([]byte, error) {
	namespace, err := p.client.Namespace().Get(ctx)
	if err != nil {
		return nil, err
	}
	return []byte(namespace.UID), nil
}

// checkHome refuses a state that was copied here. It has its original's keys, and leads to
// its original's etcd and backups.
func (p *pod) checkHome(home desired.Home) error {
	if home != p.home {
		return errors.New("the operator has yet to write the desired state for this namespace")
	}
	return nil
}

func (p *pod) store(access *rest.Config, etcd *desired.Etcd) (store.Store, error) {
	if etcd == nil {
		return kubestore.New(access, p.namespace, p.cluster, p.log)
	}
	keys, err := etcdstore.New(*etcd, p.log)
	if err != nil {
		return nil, err
	}
	return agent.Exclusive(keys, etcd.Prefix, p.home), nil
}

func (p *pod) newAgent(access *rest.Config, encoded []byte, claim string) (desired.State, *agent.Agent, error) {
	state, err := p.decode(encoded)
	if err != nil {
		return state, nil, err
	}
	config, err := p.config(access, state)
	if err != nil {
		return state, nil, err
	}
	config.Claim = claim
	member, err := agent.New(config, state)
	return state, member, err
}

func (p *pod) config(access *rest.Config, state desired.State) (config agent.Config, err error) {
	port := func(number int) string { return net.JoinHostPort(p.ip, strconv.Itoa(number)) }
	config = agent.Config{
		Cluster:  p.cluster,
		FullName: p.namespace + "/" + p.cluster,
		Address:  report.Address{API: port(layout.AgentPort), Postgres: port(layout.PostgresPort)},
		Node:     p.node,
		Routes:   p.routes,
		Archiver: "/archiver",
		Config: postgres.Config{
			Name:        p.name,
			ListenHosts: "*",
			Port:        layout.PostgresPort,
			RunDir:      layout.RunDir,
			InPod:       true,
			Log:         p.log,
			DataDir:     layout.DataDir + "/pgdata",
			StateDir:    layout.DataDir + "/state",
		},
	}
	config.Home = func() desired.Home { return p.home }
	config.Departing = p.withdraw
	config.ExpectsWriters = p.exposure.exposed.Load
	config.Reconfigure = p.exposure.changed
	if slices.Contains(p.claims, layout.WALVolume) {
		config.WALDir = layout.WALDir + "/pg_wal"
	}
	config.Store, err = p.store(access, state.Etcd)
	if err != nil {
		return config, err
	}
	config.Listener, err = net.Listen("tcp", fmt.Sprint(":", layout.AgentPort))
	return config, err
}

// routes serves the kubelet, and Patroni's routes that change nothing. An
// election does not make a standby unready.
func (p *pod) routes(member *agent.Agent, mux *http.ServeMux) {
	api.Server{Scope: p.cluster, ReadOnly: true}.Routes(member, mux)
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) { member.Cluster() })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if self := member.Cluster().Self; !ready(self) {
			http.Error(w, self.Message, http.StatusServiceUnavailable)
		}
	})
}

// ready tells whether a member may get clients. A standby that does not stream still may,
// if there is no leader to stream from or it follows the one that there is. One whose data is old may not.
func ready(self report.Member) bool {
	// One that is aside is in no Service for being ready, and must not use up the disruption budget.
	if self.Role == report.Primary || self.Role == report.Aside {
		return true
	}
	follows := self.Streaming || self.Leader == "" || self.Follows
	return self.Role == report.Standby && follows && !self.ServesOldData()
}

// remember asks the API server once in a pod's life, so that an agent can be
// restarted while that is down.
func (p *pod) remember(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
	if value, err := os.ReadFile(filepath.Join(layout.AgentDir, name)); err == nil {
		return value, nil
	}
	var value []byte
	err := retry.Until(ctx, retry.Every(time.Second), func() bool {
		fetched, err := store.Read(ctx, &p.pace, requestTimeout, fetch)
		if err != nil {
			p.log.WithError(err).Warn("Waiting for the API server")
			return false
		}
		value = fetched
		return true
	})
	if err != nil {
		return nil, err
	}
	return value, keep(name, value)
}

func keep(name string, value []byte) error {
	return disk.Replace(filepath.Join(layout.AgentDir, name), value)
}

func (p *pod) claimUIDs(ctx context.Context) (uids []byte, err error) {
	for _, volume := range p.claims {
		claim, err := p.client.Claim(layout.Claim(volume, p.name)).Get(ctx)
		if err != nil {
			return nil, err
		}
		uids = append(uids, claim.UID...)
	}
	return uids, nil
}

// decode takes from the pod's claims, and not from the state, whether this is an arbiter.
// An arbiter that has left the spec may still be needed for an election.
func (p *pod) decode(encoded []byte) (desired.State, error) {
	state, err := desired.Decode(encoded)
	state.Arbiter = slices.Contains(p.claims, layout.ArbiterVolume)
	state.Programs = programsOfPod()
	return state, err
}

func (p *pod) readState(ctx context.Context) ([]byte, error) {
	secret, err := p.client.Secret(layout.Desired(p.cluster)).Get(ctx)
	if err != nil {
		return nil, err
	}
	encoded := secret.Data[layout.StateKey]
	state, err := desired.Decode(encoded)
	if err != nil {
		return nil, err
	}
	return encoded, p.checkHome(state.Home)
}

// A stateTaker puts an encoded desired state to use, and returns that state's way to etcd.
type stateTaker func(encoded []byte) (*desired.Etcd, error)

// followState gives each state in a Secret to take, and restarts if that returns another
// way to etcd. A state that is deleted or that take refuses changes nothing.
func (p *pod) followState(ctx context.Context, secret string, etcd *desired.Etcd, restart func(), take stateTaker) {
	store.Follow(ctx, p.log, func(ctx context.Context, _ func()) error {
		return p.client.Secret(secret).Watch(ctx, func(holder *corev1.Secret) {
			if holder == nil {
				return
			}
			encoded := holder.Data[layout.StateKey]
			next, err := take(encoded)
			if err == nil {
				err = keep(layout.StateKey, encoded)
			}
			if err != nil {
				p.log.WithError(err).Error("Keeping the old desired state")
			} else if !reflect.DeepEqual(next, etcd) {
				p.log.Info("Restarting the agent, to reach etcd in a new way")
				restart()
			}
		})
	})
}
