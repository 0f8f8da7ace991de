package cluster

import (
	"cmp"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// storageReferences is a pass as compile.References.
type storageReferences struct{ *pass }

func (p storageReferences) Secret(field, name string, check compile.Check) (map[string][]byte, bool) {
	return p.need(field, secretNamed(name), check)
}

func (p storageReferences) CA(field string, source v1.ValueSource) string {
	return p.needCA(field, source)
}

// backup gives the storages with their credentials.
func (p *pass) backup() desired.Backup { return compile.Backup(p.Postgresql, storageReferences{p}) }

// sourceServer gives the server of spec.source, if it has one.
func sourceServer(p *v1.Postgresql) *v1.Server {
	source := cmp.Or(p.Spec.Source, &v1.Source{})
	if source.Cluster == "" {
		return source.Server
	}
	secret := compile.SecretName(source.Cluster, desired.SuperuserName)
	superuser := v1.ValueSource{SecretKeyRef: &v1.KeyReference{Name: secret}}
	return &v1.Server{
		Host:     source.Cluster + "." + p.Namespace + ".svc",
		Username: superuser,
		Password: superuser,
		CA:       &superuser,
	}
}

// source has credentials only for as long as members need them.
func (p *pass) source() *desired.Source {
	spec := p.Spec.Source
	if spec == nil || spec.Empty {
		return nil
	}
	source := &desired.Source{Standby: spec.Standby, Delay: spec.Delay.Or(0)}
	if !p.view.needsSource(p.Postgresql) {
		return source
	}
	if spec.Import != nil {
		source.Import = true
		source.Databases = spec.Import.Databases
		source.Online = spec.Import.Online
		source.CutOver = spec.Import.CutOver
	}
	if b := spec.Backup; b != nil {
		source.Storage = compile.SourceStorage(p.Postgresql, storageReferences{p})
		source.Target = compile.Target(b.Target)
		return source
	}
	if server, ok := p.needServer("spec.source.server", *sourceServer(p.Postgresql)); ok {
		source.Server = &server
	}
	return source
}

// followed keeps a source that has been taken out of the spec, until the promotion has all its WAL.
func (p *pass) followed(source *desired.Source, inForce *desired.State) *desired.Source {
	if source != nil || inForce == nil {
		return nil
	}
	mayFollow := p.view.newest == nil || p.view.newest.Follows
	if !mayFollow || !inForce.WantsStandby() && inForce.Followed == nil && p.Status.Source == nil {
		return nil
	}
	return inForce.SourceToFollow().Left()
}

// needsSource reports whether the members have yet to get their data, follow the source, or are to.
func (v *view) needsSource(p *v1.Postgresql) bool {
	if v.newest == nil {
		return !p.Spec.Hibernate
	}
	return !v.newest.Born || v.newest.Import != nil || v.newest.Follows || p.Spec.Source.Standby
}
