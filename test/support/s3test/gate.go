package s3test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// Gate stands before a Server, and lets a test choose what becomes of each request.
type Gate struct {
	// S3 leads through the gate.
	desired.S3
	rule atomic.Pointer[Rule]
}

// Rule gives the status with which a request is turned away, or zero to let it pass. It may take its time.
type Rule func(*http.Request) int

// Away answers as a storage does that is overloaded.
func Away(*http.Request) int { return http.StatusServiceUnavailable }

// Set applies to all later requests. With nil they all pass.
func (g *Gate) Set(rule Rule) { g.rule.Store(&rule) }

// Gate makes one on the server's own address, which lasts as long as the test.
func (s *Server) Gate(t testing.TB) *Gate {
	t.Helper()
	behind, _ := url.Parse(s.Endpoint)
	listener, err := net.Listen("tcp", net.JoinHostPort(behind.Hostname(), "0"))
	if err != nil {
		t.Fatal(err)
	}
	g := &Gate{S3: s.S3}
	g.Endpoint = "https://" + listener.Addr().String()
	g.Set(nil)
	proxy := &httputil.ReverseProxy{
		Transport: steady{s.transport},
		// The signature covers the host as the client named it.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = behind.Scheme, behind.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{s.certificate}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if rule := *g.rule.Load(); rule != nil {
				if status := rule(r); status != 0 {
					w.WriteHeader(status)
					return
				}
			}
			proxy.ServeHTTP(w, r)
		}),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = server.Close() })
	return g
}

// steady repeats a write that SeaweedFS fails by itself, so that only a test's rule fails one.
// SeaweedFS 4.18 sometimes closes a connection to its filer that other requests still use.
type steady struct{ transport http.RoundTripper }

func (s steady) RoundTrip(r *http.Request) (*http.Response, error) {
	const attempts = 5
	if r.Body == nil {
		return s.transport.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		request := r.Clone(r.Context())
		request.Body = io.NopCloser(bytes.NewReader(body))
		response, err := s.transport.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusInternalServerError || attempt == attempts {
			return response, err
		}
		_ = response.Body.Close()
	}
}
