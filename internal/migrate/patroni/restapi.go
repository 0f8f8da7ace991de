package patroni

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"regexp"
	"strings"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
)

var (
	hostName   = regexp.MustCompile(`^[\w.-]+$`)
	headerName = regexp.MustCompile(`^[\w-]+$`)
)

func readAccess(s *section) api.Access {
	access := api.Access{
		Login:        readAPILogin(s),
		AllowMembers: s.boolean("allowlist_include_members", false),
		Allowlist:    s.words("allowlist"),
		Headers:      map[string]string{},
	}
	for _, entry := range access.Allowlist {
		_, networkErr := netip.ParsePrefix(entry)
		if _, err := netip.ParseAddr(entry); err != nil && networkErr != nil && !hostName.MatchString(entry) {
			s.refuse("allowlist", "%q is not a network, an address or a host name", entry)
		}
	}
	s.ignore("the agent's server needs no tuning", "request_queue_size", "thread_pool_size")
	s.ignore("no Server header is sent", "server_tokens")
	addHeaders(access, s.section("http_extra_headers"))
	if s.text("certfile") == "" {
		s.ignore("without certfile the API is plain http",
			"keyfile", "keyfile_password", "cafile", "ciphers", "verify_client", "https_extra_headers")
		return access
	}
	addHeaders(access, s.section("https_extra_headers"))
	s.ignore("only TLS 1.2 and later is spoken, with Go's ciphers", "ciphers")
	access.TLS = &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: s.certificate(),
		ClientCAs:    s.authority("cafile"),
	}
	access.TLS.ClientAuth = map[string]tls.ClientAuthType{
		"optional": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
	}[s.oneOf("verify_client", "none", "optional", "required")]
	if access.TLS.ClientAuth != tls.NoClientCert && !s.has("cafile") {
		s.judge("cafile", Missing, "verify_client needs it")
	}
	return access
}

func addHeaders(a api.Access, s *section) {
	for _, name := range s.keys() {
		a.Headers[name] = s.text(name)
		if !headerName.MatchString(name) {
			s.refuse(name, "is not the name of a header")
		}
	}
}

// readAPILogin also takes the old spelling, auth: name:password.
func readAPILogin(s *section) (login desired.Login) {
	key := "auth"
	if s.has("authentication") {
		s.ignore("authentication counts", key)
		key, login = "authentication", readLogin(s.section("authentication"), "")
	} else {
		login.Name, login.Password, _ = strings.Cut(s.text(key), ":")
	}
	if (login.Name == "") != (login.Password == "") {
		s.judge(key, Missing, "it needs both username and password")
	}
	return login
}

// certificate reads certfile, and keyfile unless the key is in the former.
func (s *section) certificate() []tls.Certificate {
	s.unsupported("the key must not be encrypted", "keyfile_password")
	certificate := s.file("certfile")
	key := cmp.Or(s.file("keyfile"), certificate)
	if certificate == "" && s.text("certfile") == "" {
		return nil
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		s.refuse("certfile", "%v", err)
	}
	return []tls.Certificate{pair}
}

func (s *section) authority(key string) *x509.CertPool {
	if !s.has(key) {
		return nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(s.file(key))) {
		s.refuse(key, "holds no PEM certificate")
	}
	return pool
}

// readClient falls back on what the API itself uses, as Patroni's members do.
func readClient(s *section, own api.Access) api.Client {
	client := api.Client{Scheme: own.Scheme(), Login: cmp.Or(readAPILogin(s), own.Login)}
	if own.TLS == nil {
		s.ignore("without restapi.certfile the API is plain http",
			"insecure", "cacert", "certfile", "keyfile", "keyfile_password")
		return client
	}
	client.TLS = &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: s.boolean("insecure", false),
		RootCAs:            cmp.Or(s.authority("cacert"), own.TLS.ClientCAs),
		Certificates:       s.certificate(),
	}
	if client.TLS.Certificates == nil {
		client.TLS.Certificates = own.TLS.Certificates
	}
	return client
}
