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
	// HasSource says that the member's file has the section backup.source.
	HasSource bool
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
	return c.Store.Change(ctx, func(old Tree) (Tree, error) { return c.applyChange(old, change) })
}

func (c Config) applyChange(old Tree, change api.Change) (Tree, error) {
	if change.Replace {
		old = nil
	}
	tree := Merge(old, change.Body)
	settings, findings := ReadSettings(tree)
	if err := findings.Err(); err != nil {
		return nil, api.BadRequest(err.Error())
	}
	if settings.FollowsArchive() && !c.HasSource && change.Body[StandbyKey] != nil {
		return nil, api.BadRequest(StandbyKey + ".archive: needs the section backup.source in every member's file")
	}
	standby, _ := change.Body[StandbyKey].(Tree)
	for _, finding := range findings.Notable() {
		topKey, _, _ := strings.Cut(finding.Key, ".")
		// A key that is stored already must go on being passed over.
		_, isNew := standby[strings.TrimPrefix(finding.Key, StandbyKey+".")]
		if topKey == StandbyKey && isNew && finding.Why == unknownKey {
			return nil, api.BadRequest(finding.Key + ": there is no such key in this place")
		}
		if change.Body[topKey] != nil {
			logrus.Info(finding.String())
		}
	}
	return tree, nil
}
