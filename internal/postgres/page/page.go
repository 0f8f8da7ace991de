// Package page reads the header of a relation's page, and verifies its checksum.
package page

import (
	"encoding/binary"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Size is that of a page, unless PostgreSQL was built with another.
const Size = 8192

// The offsets in PageHeaderData, which bufpage.h declares.
const (
	checksumAt = 8
	flagsAt    = 10
	upperAt    = 14

	flagAllVisible = 0x4
)

var order = binary.NativeEndian

// Page has Size bytes.
type Page []byte

// LSN is the end of the last WAL record that changed it.
func (p Page) LSN() ha.LSN { return ha.LSN(order.Uint32(p))<<32 | ha.LSN(order.Uint32(p[4:])) }

// AllVisible reports whether the visibility map may say so of it.
func (p Page) AllVisible() bool { return order.Uint16(p[flagsAt:])&flagAllVisible != 0 }

// Intact reports whether the page has the checksum for its place in the relation. One that
// has never been used has none, and holds only zeros.
func (p Page) Intact(block uint32) bool {
	if order.Uint16(p[upperAt:]) == 0 {
		return [Size]byte(p) == [Size]byte{}
	}
	stored := order.Uint16(p[checksumAt:])
	// The checksum is that of the page without it.
	order.PutUint16(p[checksumAt:], 0)
	sum := hash((*[Size]byte)(p)) ^ block
	order.PutUint16(p[checksumAt:], stored)
	return stored == uint16(sum%65535+1)
}

// A page is read as rows of 32 words, and each column is hashed by itself.
const (
	columns = 32
	rowSize = 4 * columns
)

// seeds are the columns' first values, which are part of PostgreSQL's format on disk.
var seeds = [columns]uint32{
	0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
	0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
	0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
	0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
}

func mix(sum, word uint32) uint32 {
	const prime = 16777619
	sum ^= word
	return sum*prime ^ sum>>17
}

// hash takes eight columns at a time, whose sums fit into the processor's registers.
func hash(p *[Size]byte) (folded uint32) {
	for column := 0; column < columns; column += 8 {
		s := [8]uint32(seeds[column:])
		s0, s1 := s[0], s[1]
		s2, s3 := s[2], s[3]
		s4, s5 := s[4], s[5]
		s6, s7 := s[6], s[7]
		for at := 4 * column; at <= Size-32; at += rowSize {
			words := (*[32]byte)(p[at:])
			s0 = mix(s0, order.Uint32(words[0:]))
			s1 = mix(s1, order.Uint32(words[4:]))
			s2 = mix(s2, order.Uint32(words[8:]))
			s3 = mix(s3, order.Uint32(words[12:]))
			s4 = mix(s4, order.Uint32(words[16:]))
			s5 = mix(s5, order.Uint32(words[20:]))
			s6 = mix(s6, order.Uint32(words[24:]))
			s7 = mix(s7, order.Uint32(words[28:]))
		}
		for _, sum := range [...]uint32{s0, s1, s2, s3, s4, s5, s6, s7} {
			folded ^= mix(mix(sum, 0), 0)
		}
	}
	return folded
}
