package external

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
)

// resolver is the part of net.Resolver that fullName needs.
type resolver interface {
	LookupCNAME(ctx context.Context, host string) (string, error)
	LookupHost(ctx context.Context, host string) ([]string, error)
}

// fullName gives the name under which the operator finds a host, such as db.prod.svc.cluster.local
// for db.prod.svc. An ExternalName must have that, since no search domain is added to it.
func fullName(ctx context.Context, dns resolver, host string) (string, error) {
	host = strings.ToLower(host)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return host, nil
	}
	canonical, err := dns.LookupCNAME(ctx, host)
	if err != nil {
		return "", err
	}
	canonical = strings.ToLower(strings.TrimSuffix(canonical, "."))
	if canonical == host || strings.HasPrefix(canonical, host+".") {
		return canonical, nil
	}
	// The host is an alias. One that is a full name stays, because its provider moves it in a failover.
	_, err = dns.LookupHost(ctx, host+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return canonical, nil
	}
	return host, err
}
