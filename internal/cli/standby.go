package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The methods in this file tell each kind of target to follow its source, or to stop that.

func (k *Kubernetes) promote(ctx context.Context) (undo func(context.Context) error, err error) {
	was, err := k.setStandby(ctx, false)
	undo = func(ctx context.Context) error {
		_, err := k.setStandby(ctx, was)
		return err
	}
	return undo, err
}

// demotion cannot work the source out, since only a person knows the way from one site to the other.
func (k *Kubernetes) demotion(_ context.Context, own, _ *health.View) (func(context.Context) error, error) {
	p := own.Resource.DeepCopy()
	if p.Spec.Source == nil || p.Spec.Source.Empty || p.Spec.Source.Import != nil {
		return nil, refuse("spec.source of %s must first name the other site, without standby: true", own.Target)
	}
	p.Spec.Source.Standby = true
	if err := p.Validate().ToAggregate(); err != nil {
		return nil, refuse("%s cannot be a standby cluster: %w", own.Target, err)
	}
	demote := func(ctx context.Context) error {
		_, err := k.setStandby(ctx, true)
		return err
	}
	return demote, nil
}

func (k *Kubernetes) setStandby(ctx context.Context, standby bool) (was bool, err error) {
	_, err = k.submit(ctx, func(p *v1.Postgresql) (edit, error) {
		if p.Spec.Source == nil {
			return edit{taken: specSeen}, needValid(p)
		}
		was = p.Spec.Source.Standby
		return edit{apply: standbyPatch(standby), undo: standbyPatch(was), taken: specSeen}, needValid(p)
	})
	return was, err
}

// standbySettings are the part of a cluster's settings that makes it a standby cluster. Null takes it out.
type standbySettings struct {
	StandbyCluster json.RawMessage `json:"standby_cluster"`
}

// standbyCluster is that part, as a swap writes it.
type standbyCluster struct {
	Host    string `json:"host,omitempty"`
	Archive bool   `json:"archive,omitempty"`
}

func (a *agents) promote(ctx context.Context) (undo func(context.Context) error, err error) {
	var was standbySettings
	data, err := a.get(ctx, a.answering, "/config")
	if err == nil {
		err = json.Unmarshal(data, &was)
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings of %s: %w", a.name, err)
	}
	undo = func(ctx context.Context) error { return send(ctx, a, a.answering, http.MethodPatch, "/config", was) }
	return undo, send(ctx, a, a.answering, http.MethodPatch, "/config", standbySettings{})
}

// demotion has the cluster follow the other site in the way in which that has followed it.
func (a *agents) demotion(ctx context.Context, own, other *health.View) (func(context.Context) error, error) {
	if other.Resource != nil {
		return nil, refuse("the way from %s into Kubernetes is not known; "+
			"use howdah promote there, and add standby_cluster to the settings here", own.Name)
	}
	// This changes nothing in a cluster that is not paused. It shows that the login is good.
	if err := send(ctx, a, a.answering, http.MethodPatch, "/config", map[string]*bool{"pause": nil}); err != nil {
		return nil, err
	}
	var hosts []string
	for _, peer := range other.Newest().Members {
		if !peer.Arbiter && peer.Address.Postgres != "" {
			hosts = append(hosts, peer.Address.Postgres)
		}
	}
	source := standbyCluster{Host: strings.Join(hosts, ",")}
	if followsArchive(other) || followsArchive(own) {
		source = standbyCluster{Archive: true}
	}
	encoded, err := json.Marshal(source)
	demote := func(ctx context.Context) error {
		return send(ctx, a, a.answering, http.MethodPatch, "/config", standbySettings{encoded})
	}
	return demote, err
}

func followsArchive(view *health.View) bool {
	leading := view.Newest().Self.Leading
	return leading != nil && leading.Source != nil && leading.Source.Archive
}

func (d *directory) demotion(context.Context, *health.View, *health.View) (func(context.Context) error, error) {
	return nil, refuse("howdah local runs no standby cluster")
}
