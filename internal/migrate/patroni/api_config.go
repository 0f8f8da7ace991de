package patroni

import (
	"context"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent/api"
)

// SettingsStore holds a cluster's settings.
type SettingsStore interface {
	Get(ctx context.Context) (Tree, error)
	// Change stores what edit returns, or fails with store.ErrRefused.
	Change(ctx context.Context, edit func(Tree) (Tree, error)) (Tree, error)
}

// Config is the api.Settings of a cluster whose settings have the keys of Patroni's.
type Config struct {
	Store SettingsStore
}

// Show implements api.Settings.
func (c Config) Show(ctx context.Context, to api.Audience) (Tree, error) {
	tree, err := c.Store.Get(ctx)
	if err != nil {
		return nil, err
	}
	if to != api.Writers {
		return withoutSecrets(tree), nil
	}
	return tree, nil
}

// Change implements api.Settings.
func (c Config) Change(ctx context.Context, change api.Change) (Tree, error) {
	if holdsHidden(change.Body) {
		return nil, api.BadRequest("the body holds " + hidden + " in place of a value; " +
			"read the settings again as a caller who may write")
	}
	return c.Store.Change(ctx, func(old Tree) (Tree, error) { return applyChange(old, change) })
}

func applyChange(old Tree, change api.Change) (Tree, error) {
	if change.Replace {
		old = nil
	}
	tree := Merge(old, change.Body)
	settings, findings := ReadSettings(tree)
	if err := findings.Err(); err != nil {
		return nil, api.BadRequest(err.Error())
	}
	hasPrimary := change.Self.Born && !change.Self.Follows
	if settings.Follows() && hasPrimary {
		return nil, api.BadRequest("standby_cluster: unsupported: a cluster that has a primary cannot be demoted")
	}
	for _, finding := range findings.Notable() {
		topKey, _, _ := strings.Cut(finding.Key, ".")
		if change.Body[topKey] != nil {
			logrus.Info(finding.String())
		}
	}
	return tree, nil
}
