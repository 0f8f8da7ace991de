package patroni

import (
	"cmp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

var otherStores = []string{"consul", "zookeeper", "exhibitor", "kubernetes", "raft"}

func readStore(root *section) desired.Etcd {
	root.unsupported("the only store outside Kubernetes is etcd", otherStores...)
	switch {
	case root.has("etcd3"):
		root.ignore("etcd3 counts", "etcd")
		return readEtcd(root.section("etcd3"), "")
	case root.has("etcd"):
		return readEtcd(root.section("etcd"), "spoken to over etcd's v3 API")
	case !slices.ContainsFunc(otherStores, root.has):
		root.judge("etcd3", Missing, "no store is named; give etcd3.hosts or PATRONI_ETCD3_HOSTS")
	}
	return desired.Etcd{}
}

func readEtcd(s *section, note string) desired.Etcd {
	etcd := desired.Etcd{Login: readLogin(s, "")}
	s.ignore("only the endpoints that are given are used", "use_proxies")
	s.ignore("the cluster's settings are under bootstrap.dcs", "scope", "ttl")
	protocol, port := s.oneOf("protocol", "http", "https"), s.integer("port", 2379, 1, 65535)
	// This is the order in which Patroni looks.
	keys := []string{"proxy", "url", "hosts", "host"}
	at := slices.IndexFunc(keys, s.has)
	if at < 0 {
		s.unsupported("endpoints are not looked up in DNS; list them in hosts", "srv", "srv_suffix", "discovery_srv")
		s.judge("hosts", Missing, "it is required")
		return etcd
	}
	key := keys[at]
	s.ignore(s.path+key+" counts", slices.Concat(keys[at+1:], []string{"srv", "srv_suffix", "discovery_srv"})...)
	for _, host := range s.words(key) {
		scheme, rest, found := strings.Cut(strings.Trim(host, `'"`), "://")
		if !found {
			scheme, rest = protocol, scheme
		}
		if strings.Contains(rest, "@") {
			s.refuse(key, "must not hold a login; use username and password")
		} else if scheme != "http" && scheme != "https" {
			s.refuse(key, "must begin with http:// or https://, or with the host")
		}
		etcd.Endpoints = append(etcd.Endpoints, scheme+"://"+s.hostPort(key, strings.TrimSuffix(rest, "/"), port))
	}
	if len(etcd.Endpoints) == 0 {
		s.judge(key, Missing, "it names no host")
	} else if note != "" {
		s.judge(key, Honoured, note)
	}
	isPlain := func(endpoint string) bool { return strings.HasPrefix(endpoint, "http://") }
	if slices.ContainsFunc(etcd.Endpoints, isPlain) {
		s.ignore("the endpoints are plain http; see protocol", "cacert", "cert", "key")
		return etcd
	}
	etcd.TLS = desired.KeyPair{CA: s.file("cacert"), Cert: s.file("cert")}
	etcd.TLS.Key = cmp.Or(s.file("key"), etcd.TLS.Cert)
	return etcd
}
