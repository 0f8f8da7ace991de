package api

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// Access says how the REST API is served, and who may write through it.
type Access struct {
	// Login is needed if it has a name.
	Login desired.Login
	// Allowlist holds networks, addresses and host names.
	Allowlist    []string
	AllowMembers bool
	Headers      map[string]string
	// TLS is nil for plain HTTP. If it asks for a client's certificate, writes need one.
	TLS *tls.Config `json:"-"`
}

// Scheme is that of the API's URLs.
func (a Access) Scheme() string {
	if a.TLS != nil {
		return "https"
	}
	return "http"
}

// HowToAllowWrites completes a sentence that says that writes are refused.
const HowToAllowWrites = "to allow them, set restapi.authentication, restapi.allowlist, " +
	"or client certificates with restapi.verify_client, and send the agent SIGHUP"

func (a Access) listsCallers() bool { return len(a.Allowlist) > 0 || a.AllowMembers }

func (a Access) needsCertificate() bool { return a.TLS != nil && a.TLS.ClientAuth != tls.NoClientCert }

// Guarded reports whether anything tells one caller from another. If nothing does,
// nobody may write, because the settings can run programs as the database's user.
func (a Access) Guarded() bool { return a.Login.Name != "" || a.listsCallers() || a.needsCertificate() }

func (a Access) takesLogin(r *http.Request) bool {
	name, password, _ := r.BasicAuth()
	return subtle.ConstantTimeCompare([]byte(name+":"+password), []byte(a.Login.Name+":"+a.Login.Password)) == 1
}

// refuseWriter says why a caller may change nothing, or is nil. A caller must pass
// every guard that is set.
func (h *handlers) refuseWriter(r *http.Request) *refusal {
	access := h.profile().Access
	switch {
	case h.ReadOnly:
		return &refusal{http.StatusForbidden, "on Kubernetes, changes are authenticated by the API server: " +
			"use the howdah command, such as howdah switchover"}
	case !access.Guarded():
		return &refusal{http.StatusForbidden, "writes are refused, since nothing guards this member's REST API; " +
			HowToAllowWrites}
	case access.listsCallers() && !h.allows(r, access):
		why := "Access is denied: " + callerOf(r).String() + " is not in restapi.allowlist"
		return &refusal{http.StatusForbidden, why}
	case access.needsCertificate() && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0):
		return &refusal{http.StatusForbidden, CertificateRequired}
	case access.Login.Name != "" && !access.takesLogin(r):
		return &refusal{http.StatusUnauthorized, "not authenticated"}
	}
	return nil
}

// CertificateRequired is the answer to a write without the certificate that verify_client asks for.
const CertificateRequired = "client certificate required"

// guard admits those who may change something.
func (h *handlers) guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refused := h.refuseWriter(r)
		if refused == nil {
			next(w, r)
			return
		}
		if refused.code == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="howdah"`)
		}
		fail(w, *refused)
	}
}

func callerOf(r *http.Request) netip.Addr {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	return remote.Addr().Unmap().WithZone("")
}

func (h *handlers) allows(r *http.Request, access Access) bool {
	entries := slices.Clone(access.Allowlist)
	if access.AllowMembers {
		for _, member := range h.view().Members {
			host, _ := splitAddress(member.Address.API)
			entries = append(entries, host)
		}
	}
	caller := callerOf(r)
	return slices.ContainsFunc(entries, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			return network.Contains(caller)
		}
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", entry)
		return slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == caller })
	})
}
