// Package backup copies a member's WAL into archives.
//
// PostgreSQL's own archiver is not used. Each member has a replication slot for
// each storage, which keeps the WAL until it is known to be there. So backups are
// turned on without a restart, a switchover waits for no archive, and a promoted
// standby still has what its leader had not sent.
package backup
