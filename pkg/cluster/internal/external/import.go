package external

import (
	"context"
	"net/netip"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
)

// WithdrawImport removes the slots and publications of an online import from its source.
// The namespace is that of the cluster which made them.
func WithdrawImport(ctx context.Context, namespace string, source desired.Server, claim report.ImportClaim) error {
	login := func(database string) (*pgx.ConnConfig, error) {
		config, err := connConfig(source)
		if err != nil {
			return nil, err
		}
		config.Host = asSeenFrom(namespace, source.Host)
		return mirror.ForImport(config, database), nil
	}
	return mirror.WithdrawImport(ctx, login, claim.Databases, claim.ID)
}

// asSeenFrom completes the bare name of a Service, which would mean another one in the operator's namespace.
func asSeenFrom(namespace, host string) string {
	_, err := netip.ParseAddr(host)
	if isAddress := err == nil; isAddress || host == "localhost" || strings.Contains(host, ".") {
		return host
	}
	return host + "." + namespace + ".svc"
}
