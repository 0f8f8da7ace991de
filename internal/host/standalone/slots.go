package standalone

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// patroniSlot gives the name of the slot that Patroni keeps for a member.
func patroniSlot(member string) string {
	var name strings.Builder
	for _, r := range strings.ToLower(member) {
		switch {
		case r == '-' || r == '.':
			name.WriteByte('_')
		case r == '_' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9':
			name.WriteRune(r)
		default:
			fmt.Fprintf(&name, "u%04d", r)
		}
	}
	return fmt.Sprintf("%.63s", name.String())
}

// planSlots keeps the declared slots on the primary alone, since nothing would
// advance them elsewhere. A member's slot of Patroni's is dropped once the member
// has one of the agent's in use.
func planSlots(cluster report.Cluster, declared, inherited []string) (create, drop []string) {
	create = slices.Clone(declared)
	for _, member := range cluster.Members {
		slot := patroniSlot(member.Name)
		create = slices.DeleteFunc(create, func(name string) bool { return name == slot })
		needsNoOldSlot := member.Streaming || member.Role == report.Primary
		if needsNoOldSlot && (slices.Contains(inherited, slot) || slices.Contains(declared, slot)) {
			drop = append(drop, slot)
		}
	}
	if cluster.Self.Role != report.Primary {
		return nil, append(drop, create...)
	}
	return create, drop
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

const (
	dropSlotsSQL = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE slot_name = ANY ($1) AND slot_type = 'physical' AND NOT active`
	createSlotsSQL = `SELECT pg_create_physical_replication_slot(n, true) FROM unnest($1::name[]) n
		WHERE n NOT IN (SELECT slot_name FROM pg_replication_slots)`
	existingSlotsSQL = `SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE slot_name = ANY ($1))`
)

// keepSlots makes the declared slots and drops those that Patroni left. When the last of
// Patroni's has gone, it removes this member's copy of the adoption's plan.
func (m *member) keepSlots(ctx context.Context, cluster report.Cluster) error {
	plan, err := m.adoption.kept()
	adopting := err == nil
	inherited := without(plan.slots(), m.goneSlots)
	create, drop := planSlots(cluster, m.current.Load().settings.Slots, inherited)
	if len(create)+len(drop) == 0 {
		return nil
	}
	conn, err := m.agent.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var left []string
	batch := &pgx.Batch{}
	batch.Queue(dropSlotsSQL, drop)
	batch.Queue(createSlotsSQL, create)
	batch.Queue(existingSlotsSQL, inherited).QueryRow(func(row pgx.Row) error { return row.Scan(&left) })
	if err := conn.SendBatch(ctx, batch).Close(); err != nil || !adopting {
		return err
	}
	if len(left) > 0 {
		// A slot of another program's never goes. The ones that have gone are remembered, so
		// that they do not cost a connection each time.
		m.goneSlots = without(plan.slots(), left)
		return nil
	}
	return os.Remove(m.adoption.copyPath())
}
