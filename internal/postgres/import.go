package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// SetImporting has a primary turn clients away while an online import lasts.
func (s *Server) SetImporting(importing bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.importing != importing {
		s.importing = importing
		wake.Up(s.maintainNow)
	}
}

// ImportConfig is the login to a database of the server that is being imported.
func (s *Server) ImportConfig(database string) (*pgx.ConnConfig, error) {
	source := s.desired().Source
	if source == nil || source.Server == nil {
		return nil, errors.New("spec.source has been taken out, or its Secrets are missing")
	}
	config, err := s.sourceConfig(source.Server.Addresses()[0])
	if err != nil {
		return nil, err
	}
	return mirror.ForImport(config, database), nil
}
