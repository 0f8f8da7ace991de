// Package upgrade does the work of a major upgrade in place. When each part is done is
// decided in package ha.
//
// Before the upgrade, a Survey of the running server (survey.go) shows what is in its way
// (obstacles.go), and a Rehearsal runs pg_upgrade on a copy of the schema (rehearse.go).
// The leader then makes the new data beside the old (convert.go), and packs what the standbys
// need to do the same with their own files (kit.go, transfer.go). Each member swaps the
// directories (dirs.go). The new primary brings statistics and extensions up to date (finish.go).
package upgrade
