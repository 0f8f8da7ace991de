package wal

import (
	"bytes"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Tablespace is one that a record creates.
type Tablespace struct {
	OID, Location string
	// At is the start of the record.
	At ha.LSN
}

// DetachTablespaces takes the location out of each record in a checked segment that creates a
// tablespace. Replay would link to that location, which on this host may be absent, or hold the
// files of a server that is running. Without it, replay uses whatever pg_tblspc has under the OID.
//
// Following gives the next segment, in which a record that goes on there is changed too.
func (s Segment) DetachTablespaces(following func() []byte) (created []Tablespace) {
	const oidSize, longestPath = 4, 1024
	for record := range s.records {
		if record.length > headSize+longestPath || !s.mayBe(record, createTablespace) {
			continue
		}
		parts, err := s.whole(record, following)
		if err != nil {
			// It cannot be replayed either.
			continue
		}
		data := slices.Concat(parts...)
		main := mainData(data)
		intact := checksumOf(data) == order.Uint32(data[checksumAt:])
		if kindOf(data) != createTablespace || !intact || len(main) <= oidSize || main[oidSize] == 0 {
			continue
		}
		location, _, _ := bytes.Cut(main[oidSize:], []byte{0})
		created = append(created, Tablespace{
			OID:      strconv.FormatUint(uint64(order.Uint32(main)), 10),
			Location: string(location),
			At:       s.Start.LSN + ha.LSN(record.at),
		})

		main[oidSize] = 0
		order.PutUint32(data[checksumAt:], checksumOf(data))
		for _, part := range parts {
			data = data[copy(part, data):]
		}
	}
	return created
}

func checksumOf(record []byte) uint32 {
	return crc32.Update(crc32.Checksum(record[recordHeader:], castagnoli), castagnoli, record[:checksumAt])
}
