package wal

// kind is a record's resource manager, and the bits of its info that are that manager's.
type kind struct{ manager, info byte }

const infoAt, resourceManagerAt = 16, 17

var (
	segmentSwitch    = kind{0, 0x40}
	restorePoint     = kind{0, 0x70}
	createTablespace = kind{5, 0x00}
)

func kindOf(header []byte) kind { return kind{header[resourceManagerAt], header[infoAt] & 0xF0} }

// endsTransaction is true of a commit and of an abort, whether or not it was prepared.
func (k kind) endsTransaction() bool {
	const transactions, operationMask = 1, 0x70
	operation := k.info & operationMask
	return k.manager == transactions && (operation == 0x00 || 0x20 <= operation && operation <= 0x40)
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
