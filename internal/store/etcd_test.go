package store_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
)

var log = logrus.NewEntry(logrus.New())

func openEtcd(t *testing.T, cfg desired.Etcd) store.Store {
	t.Helper()
	s, err := etcdstore.New(cfg, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestEtcdContract(t *testing.T) {
	server := etcdtest.StartWith(t, etcdtest.Options{Secure: true})
	contract(t, func(t *testing.T) backend {
		cfg := server.Config("/" + rand.Text() + "/")
		return backend{
			address: strings.TrimPrefix(server.URL, "https://"),
			connect: func(address string) store.Store {
				cfg.Endpoints = []string{address}
				return openEtcd(t, cfg)
			},
		}
	})
}

func TestEtcdRefusesARevisionThatRecursAfterARestore(t *testing.T) {
	server := etcdtest.Start(t)
	s := openEtcd(t, server.Config("/db/"))
	restore := server.Snapshot()
	lost := swap(t, s, store.Record, get(t, s, store.Record).Version, "before the restore")
	restore()
	kept := swap(t, s, store.Record, get(t, s, store.Record).Version, "after the restore")
	if revision, _, _ := strings.Cut(string(lost), "-"); !strings.HasPrefix(string(kept), revision+"-") {
		t.Fatalf("the revision did not recur: %s, %s", lost, kept)
	}
	wantRefused(t, s, lost)
}

func TestEtcdMayBeDownAtFirstAndForgetItsTokens(t *testing.T) {
	server := etcdtest.StartWith(t, etcdtest.Options{Secure: true})
	server.Stop()
	s := openEtcd(t, server.Config("/db/"))
	if _, err := s.Get(t.Context(), store.Record); err == nil {
		t.Fatal("read from a stopped server")
	}
	for range 2 {
		server.Restart()
		swap(t, s, store.Record, get(t, s, store.Record).Version, "written")
	}
}

// etcd holds a call until its log has reached the token's index, which a restore takes back.
func TestEtcdIsReachedWithATokenFromBeforeARestore(t *testing.T) {
	server := etcdtest.StartWith(t, etcdtest.Options{Secure: true})
	restore := server.Snapshot()
	writer, s := openEtcd(t, server.Config("/db/")), openEtcd(t, server.Config("/db/"))
	version := get(t, writer, store.Record).Version
	for range 20 {
		version = swap(t, writer, store.Record, version, "lost")
	}
	signals := s.Watch(t.Context())
	awaitSignal(t, signals, "connecting")
	restore()
	awaitSignal(t, signals, "the restore")
	swap(t, s, store.Record, get(t, s, store.Record).Version, "kept")
}

func TestEtcdTakesTheLargestSettingsTwice(t *testing.T) {
	s := openEtcd(t, etcdtest.Start(t).Config("/db/"))
	value := strings.Repeat("x", patroni.SettingsLimit+100)
	swap(t, s, store.Record, swap(t, s, store.Record, get(t, s, store.Record).Version, value), value)
}

func TestEtcdPassesOverASilentEndpoint(t *testing.T) {
	server := etcdtest.Start(t)
	link := newLink(t, strings.TrimPrefix(server.URL, "http://"))
	s := openEtcd(t, desired.Etcd{Endpoints: []string{link.address, server.URL}, Prefix: "/db/"})
	version := get(t, s, store.Record).Version
	link.muteAfter(0)
	for range 4 {
		version = swap(t, s, store.Record, version, "written")
	}
}

func TestEtcdSaysWhyItWasTurnedAway(t *testing.T) {
	server := etcdtest.StartWith(t, etcdtest.Options{Secure: true})
	for want, spoil := range map[string]func(*desired.Etcd){
		"invalid user ID or password": func(cfg *desired.Etcd) { cfg.Login.Password = "wrong" },
		"unknown authority":           func(cfg *desired.Etcd) { cfg.TLS.CA = "" },
	} {
		cfg := server.Config("/db/")
		spoil(&cfg)
		_, err := openEtcd(t, cfg).Get(t.Context(), store.Record)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
