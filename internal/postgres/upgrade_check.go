package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/postgres/upgrade"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// This is what the leader does for an upgrade while it serves.

func (s *Server) surveyForUpgrade(ctx context.Context) (survey upgrade.Survey, err error) {
	err = s.session(ctx, func(conn *pgx.Conn) error {
		survey, err = upgrade.TakeSurvey(ctx, conn, s.Connect, siteSlots)
		return err
	})
	if err != nil {
		return survey, err
	}
	if err := s.upgradeDirs().CheckPlacement(); err != nil {
		survey.Placement = err.Error()
	}
	survey.NotOnline, err = mirror.Obstacles(ctx, s.LocalConfig)
	if err != nil {
		return survey, fmt.Errorf("look for what is against an online upgrade: %w", err)
	}
	survey.FreeBytes = s.measureDisk().free
	survey.CopiedBytes = disk.TreeSize(s.dataFile("pg_xact")) + disk.TreeSize(s.dataFile("pg_multixact"))
	return survey, nil
}

// upgradeTools are for one piece of work, which has the named desk to itself.
func (s *Server) upgradeTools(ctx context.Context, to int, desk string) (upgrade.Tools, error) {
	programs, found := s.desired().ProgramsOf(to)
	if !found {
		return upgrade.Tools{}, fmt.Errorf("%s has not been given the programs of PostgreSQL %d", s.Name, to)
	}
	survey, err := s.surveyForUpgrade(ctx)
	return upgrade.Tools{
		Old:    s.supervisor(),
		New:    s.clientOf(programs),
		To:     to,
		Survey: survey,
		Desk:   s.runFile(desk),
		Relay:  layout.BinDir + "/supervisor",
	}, err
}

func (s *Server) rehearsalOf(tools upgrade.Tools) upgrade.Rehearsal {
	return upgrade.Rehearsal{Tools: tools, Dir: filepath.Join(s.StateDir, "upgrade-check"), Schema: s.dumpSchema}
}

func (s *Server) dumpSchema(ctx context.Context, path string) error {
	return upgrade.DumpSchema(ctx, s.supervisor(), s.runningSite(), path)
}

// CheckUpgrade rehearses the upgrade, unless the order says that this has been done.
func (s *Server) CheckUpgrade(ctx context.Context, order desired.Upgrade) report.UpgradeCheck {
	tools, err := s.upgradeTools(ctx, order.To, "check")
	switch {
	case err != nil:
		return report.UpgradeCheck{Obstacles: []string{err.Error()}}
	case order.Rehearsed:
		return tools.Survey.Judge(order.To)
	}
	return s.rehearsalOf(tools).Check(ctx)
}

// PrepareUpgrade makes ready for a TaskUpgrade. That holds until the server is started again.
func (s *Server) PrepareUpgrade(ctx context.Context, to int) error {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	s.prepared = nil
	tools, err := s.upgradeTools(ctx, to, "upgrade")
	if err != nil {
		return err
	}
	if err := tools.Prepare(ctx, s.upgradeDirs()); err != nil {
		return err
	}
	s.prepared = &tools
	return nil
}

// GiveForUpgrade answers another member, or the pod of a check.
func (s *Server) GiveForUpgrade(conn net.Conn) { upgrade.Give(conn, s.openUpgradePart) }

func (s *Server) openUpgradePart(ctx context.Context, part upgrade.Part) (io.ReadCloser, int64, error) {
	switch part {
	case upgrade.PartKit:
		return openWithSize(s.kitPath())
	case upgrade.PartSchema:
		return s.openSchema(ctx)
	case upgrade.PartSurvey:
		survey, err := s.surveyForUpgrade(ctx)
		if err != nil {
			return nil, 0, err
		}
		encoded, err := json.Marshal(survey)
		return io.NopCloser(bytes.NewReader(encoded)), int64(len(encoded)), err
	}
	return nil, 0, fmt.Errorf("this agent has no %q to give", part)
}

// openSchema gives a dump whose file has no name any more.
func (s *Server) openSchema(ctx context.Context) (io.ReadCloser, int64, error) {
	s.dumping.Lock()
	defer s.dumping.Unlock()
	path := filepath.Join(s.StateDir, "upgrade-schema.sql")
	defer os.Remove(path)
	if err := s.dumpSchema(ctx, path); err != nil {
		return nil, 0, err
	}
	return openWithSize(path)
}

func openWithSize(path string) (io.ReadCloser, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}
