package job

import (
	"context"
	"fmt"
	"maps"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// Application is the archiver's application_name.
const Application = "howdah archiver"

// Site is a data directory and the means to run PostgreSQL on it.
type Site struct {
	DataDir, WALDir, RunDir string
	Port                    int
	Superuser               string
	// Version is the programs' major version, and Preload shared_preload_libraries.
	Version int
	Preload string
	// Programs is zero unless they are others than those of the supervisor in RunDir.
	Programs desired.Programs
}

// SiteOf fills in what the desired state says.
func SiteOf(state *desired.State, dataDir, runDir string) Site {
	programs, _ := state.ProgramsOf(state.Version)
	return Site{
		Programs:  programs,
		DataDir:   dataDir,
		RunDir:    runDir,
		Superuser: state.Superuser,
		Version:   state.Version,
		Preload:   state.Parameters["shared_preload_libraries"],
	}
}

// Config describes the superuser's session over the socket, whatever the environment says.
func (s Site) Config(database, application string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(pgtext.Conninfo(map[string]string{
		"host":                 s.RunDir,
		"port":                 strconv.Itoa(s.Port),
		"user":                 s.Superuser,
		"dbname":               database,
		"passfile":             os.DevNull,
		"target_session_attrs": "any",
	}))
	if err != nil {
		return nil, fmt.Errorf("describe the local connection: %w", err)
	}
	config.RuntimeParams = s.SessionSettings(application)
	return config, nil
}

// SessionSettings shield a session of the superuser from the defaults that users have set.
func (s Site) SessionSettings(application string) map[string]string {
	settings := pgtext.AgentSettings(application, s.Version)
	maps.Copy(settings, pgtext.Unhooked(s.Version))
	return settings
}

// Connect logs the archiver in to the site's running server.
func (s Site) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	config, err := s.Config(database, Application)
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config)
}
