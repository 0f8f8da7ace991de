package wal

// kind is a record's resource manager, and the bits of its info that are that manager's.
type kind struct{ manager, info byte }

const infoAt, resourceManagerAt = 16, 17

var (
	shutdownCheckpoint = kind{0, 0x00}
	logicalMessage     = kind{21, 0x00}
	segmentSwitch      = kind{0, 0x40}
	restorePoint       = kind{0, 0x70}
	createTablespace   = kind{5, 0x00}
)

func kindOf(header []byte) kind { return kind{header[resourceManagerAt], header[infoAt] & 0xF0} }

// The kinds of record about transactions. The highest bit of the info is no part of those.
const (
	transactions, operationMask                  = 1, 0x70
	commit, abort, commitPrepared, abortPrepared = 0x00, 0x20, 0x30, 0x40
)

func (k kind) commits() bool {
	operation := k.info & operationMask
	return k.manager == transactions && (operation == commit || operation == commitPrepared)
}

func (k kind) endsTransaction() bool {
	operation := k.info & operationMask
	return k.commits() || k.manager == transactions && (operation == abort || operation == abortPrepared)
}

// mainData gives that of a record which refers to no block, or nil if it is malformed.
func mainData(record []byte) []byte {
	// The ids of the parts that may come before it, from xlogrecord.h.
	const shortData, longData, origin, topTransaction = 255, 254, 253, 252
	for rest := record[recordHeader:]; len(rest) > 5; {
		switch rest[0] {
		case shortData:
			return rest[2:]
		case longData:
			return rest[5:]
		case origin:
			rest = rest[3:]
		case topTransaction:
			rest = rest[5:]
		default:
			return nil
		}
	}
	return nil
}
