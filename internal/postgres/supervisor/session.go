package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"time"
)

const (
	protocolVersion3 = 3 << 16
	// messageLimit is far above any message that the guard's query can cause.
	messageLimit = 1 << 20

	tooManyConnections = "53300"

	// The kinds of message that matter here.
	messageQuery          = 'Q'
	messageTerminate      = 'X'
	messageAuthentication = 'R'
	messageRow            = 'D'
	messageError          = 'E'
	messageReady          = 'Z'
)

// session is a connection to PostgreSQL's local socket, which asks for no password.
// It knows just enough of the wire protocol to keep a driver out of this program.
type session struct{ conn net.Conn }

// serverError is an error that PostgreSQL sent.
type serverError struct{ code, message string }

func (e *serverError) Error() string { return e.message + " (SQLSTATE " + e.code + ")" }

// logIn falls back on a replication connection, which can run SQL too, and for
// which clients do not compete.
func logIn(guardQuery GuardQuery, deadline time.Time) (*session, error) {
	opened, err := openSession(guardQuery.Socket, guardQuery.Parameters, deadline)
	if refusal, refused := errors.AsType[*serverError](err); !refused || refusal.code != tooManyConnections {
		return opened, err
	}
	parameters := maps.Clone(guardQuery.Parameters)
	parameters["replication"] = "database"
	return openSession(guardQuery.Socket, parameters, deadline)
}

func openSession(socket string, parameters map[string]string, deadline time.Time) (*session, error) {
	dialer := net.Dialer{Deadline: deadline}
	conn, err := dialer.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	startup := binary.BigEndian.AppendUint32(nil, protocolVersion3)
	for name, value := range parameters {
		startup = append(startup, name+"\x00"+value+"\x00"...)
	}
	startup = append(startup, 0)

	s := &session{conn}
	if _, err := s.exchange(withLength(nil, startup), deadline); err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// query gives each row's values as text, with NULL as the empty string. After an
// error the session is of no more use.
func (s *session) query(sql string, deadline time.Time) ([][]string, error) {
	return s.exchange(withLength([]byte{messageQuery}, []byte(sql+"\x00")), deadline)
}

func (s *session) close() {
	_, _ = s.conn.Write(withLength([]byte{messageTerminate}, nil))
	s.conn.Close()
}

// exchange sends a message, and reads until the server is ready for the next.
func (s *session) exchange(message []byte, deadline time.Time) (rows [][]string, err error) {
	if err := s.conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := s.conn.Write(message); err != nil {
		return nil, err
	}
	for {
		kind, body, err := s.receive()
		if err != nil {
			return nil, err
		}
		switch kind {
		case messageReady:
			return rows, nil
		case messageError:
			return nil, parseError(body)
		case messageAuthentication:
			if accepted := bytes.Equal(body, make([]byte, 4)); !accepted {
				return nil, errors.New("PostgreSQL asks for a password on its local socket")
			}
		case messageRow:
			row, err := parseRow(body)
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
}

func (s *session) receive() (kind byte, body []byte, err error) {
	var header [5]byte
	if _, err := io.ReadFull(s.conn, header[:]); err != nil {
		return 0, nil, err
	}
	// The length counts its own four bytes.
	length := binary.BigEndian.Uint32(header[1:])
	if length < 4 || length > messageLimit {
		return 0, nil, fmt.Errorf("PostgreSQL sent a message of %d bytes", length)
	}
	body = make([]byte, length-4)
	_, err = io.ReadFull(s.conn, body)
	return header[0], body, err
}

func withLength(prefix, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(prefix, uint32(4+len(body))), body...)
}

var errShortRow = errors.New("PostgreSQL sent an incomplete row")

// parseRow reads a count, and that many values which each follow their length.
func parseRow(body []byte) ([]string, error) {
	if len(body) < 2 {
		return nil, errShortRow
	}
	row := make([]string, binary.BigEndian.Uint16(body))
	rest := body[2:]
	for i := range row {
		if len(rest) < 4 {
			return nil, errShortRow
		}
		// The length of NULL is -1.
		length := max(0, int(int32(binary.BigEndian.Uint32(rest))))
		rest = rest[4:]
		if len(rest) < length {
			return nil, errShortRow
		}
		row[i] = string(rest[:length])
		rest = rest[length:]
	}
	return row, nil
}

// parseError reads fields that each begin with a letter and end with a zero.
func parseError(body []byte) error {
	var parsed serverError
	for field := range bytes.SplitSeq(body, []byte{0}) {
		if code, found := bytes.CutPrefix(field, []byte("C")); found {
			parsed.code = string(code)
		}
		if message, found := bytes.CutPrefix(field, []byte("M")); found {
			parsed.message = string(message)
		}
	}
	return &parsed
}
