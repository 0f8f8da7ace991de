package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/input"
)

// LoginVariable holds the REST API's login, as NAME:PASSWORD.
const LoginVariable = "HOWDAH_AGENT_LOGIN"

const (
	giveCertificate = "give one with --client-certificate and --client-key"
	// credentialLimit is far above a login or a bundle of CAs.
	credentialLimit = 8 << 20
)

// AgentAccess names the files by which agents and their caller know each other.
// Each may be empty.
type AgentAccess struct {
	// LoginFile wins over LoginVariable.
	LoginFile string
	// Authority replaces the system's CAs.
	Authority string
	// Certificate holds the key too, unless Key is given.
	Certificate, Key string
}

func (a AgentAccess) login() (string, error) {
	login, source := os.Getenv(LoginVariable), LoginVariable
	if a.LoginFile != "" {
		data, err := input.ReadFile(a.LoginFile, credentialLimit)
		if err != nil {
			return "", fmt.Errorf("--login-file: %w", err)
		}
		login, source = strings.TrimRight(input.Text(data), "\r\n"), a.LoginFile
	}
	given := login != "" || a.LoginFile != ""
	if given && (!strings.Contains(login, ":") || strings.Contains(login, "\n")) {
		return "", fmt.Errorf("%s must hold one line, NAME:PASSWORD", source)
	}
	return login, nil
}

// transport gives what reaches the agents at the given URLs.
func (a AgentAccess) transport(urls []string) (http.RoundTripper, error) {
	if a.flags() == "" {
		return http.DefaultTransport, nil
	}
	for _, url := range urls {
		if !strings.HasPrefix(url, "https://") {
			return nil, fmt.Errorf("--agent: certificates need a URL that begins with https://, and not %s", url)
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.Authority != "" {
		data, err := input.ReadFile(a.Authority, credentialLimit)
		if err != nil {
			return nil, fmt.Errorf("--certificate-authority: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("--certificate-authority: %s holds no PEM certificate", a.Authority)
		}
	}
	if a.Certificate == "" && a.Key != "" {
		return nil, errors.New("--client-key goes only with --client-certificate")
	}
	if a.Certificate != "" {
		pair, err := tls.LoadX509KeyPair(a.Certificate, cmp.Or(a.Key, a.Certificate))
		if err != nil {
			return nil, fmt.Errorf("--client-certificate and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	return transport, nil
}

// flags repeats the certificates' flags, for advice that can be pasted.
func (a AgentAccess) flags() (flags string) {
	add := func(name, path string) {
		if path != "" {
			flags += " " + name + " " + quote(path)
		}
	}
	add("--certificate-authority", a.Authority)
	add("--client-certificate", a.Certificate)
	add("--client-key", a.Key)
	return flags
}

// explainTLS adds the flag that would mend a failed handshake.
func explainTLS(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w; name the agents' CA with --certificate-authority", err)
	}
	// Package tls has no type for an alert that the other side has sent.
	if strings.HasSuffix(err.Error(), "tls: certificate required") {
		return fmt.Errorf("%w; %s", err, giveCertificate)
	}
	return err
}
