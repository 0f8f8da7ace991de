package upgrade

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// An agent gives these to the other members, and to the pod of a check, over their mutual TLS.
// The caller sends one line, which names a Part. The answer is a line of JSON, and then as many bytes as that says.

// Part is something that an agent can be asked for.
type Part string

// The parts.
const (
	PartSurvey Part = "survey"
	PartSchema Part = "schema"
	PartKit    Part = "kit"
)

type answer struct {
	Failure string `json:"failure,omitempty"`
	Size    int64  `json:"size"`
}

// Give answers one caller. The context that open gets ends if the caller hangs up.
func Give(conn net.Conn, open func(context.Context, Part) (content io.ReadCloser, size int64, err error)) {
	var part Part
	if err := json.NewDecoder(io.LimitReader(conn, 100)).Decode(&part); err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		hangUp()
	}()
	content, size, err := open(ctx, part)
	if err != nil {
		_ = json.NewEncoder(conn).Encode(answer{Failure: err.Error()})
		return
	}
	defer content.Close()
	if json.NewEncoder(conn).Encode(answer{Size: size}) == nil {
		_, _ = io.Copy(conn, content) // the caller finds out that it is short
	}
}

// Source is an agent that can be asked.
type Source struct {
	Dial    func(ctx context.Context, address string) (net.Conn, error)
	Address string
}

// Fetch hands a part to read. It has no time limit, and relies on TCP to notice an agent that has gone.
func (s Source) Fetch(ctx context.Context, part Part, read func(content io.Reader, size int64) error) error {
	conn, err := s.Dial(ctx, s.Address)
	if err != nil {
		return fmt.Errorf("reach the agent at %s: %w", s.Address, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := json.NewEncoder(conn).Encode(part); err != nil {
		return fmt.Errorf("ask for the %s: %w", part, err)
	}
	reader := bufio.NewReaderSize(conn, 64<<10)
	line, err := reader.ReadSlice('\n')
	var given answer
	if err == nil {
		err = json.Unmarshal(line, &given)
	}
	if err != nil {
		return fmt.Errorf("wait for the %s: %w", part, err)
	}
	if given.Failure != "" {
		return errors.New(given.Failure)
	}
	return read(io.LimitReader(reader, given.Size), given.Size)
}

// Survey fetches that of the agent's server.
func (s Source) Survey(ctx context.Context) (survey Survey, err error) {
	decode := func(content io.Reader, _ int64) error { return json.NewDecoder(content).Decode(&survey) }
	err = s.Fetch(ctx, PartSurvey, decode)
	return survey, err
}

// Schema is for a Rehearsal.
func (s Source) Schema(ctx context.Context, path string) error {
	return s.Fetch(ctx, PartSchema, func(content io.Reader, size int64) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyN(file, content, size)
		return errors.Join(err, file.Close())
	})
}
