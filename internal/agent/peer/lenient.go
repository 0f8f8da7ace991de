package peer

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"regexp"
	"slices"
)

// headLimit is far above the request of a health check.
const headLimit = 4096

var (
	checkLine  = regexp.MustCompile(`^(GET|HEAD|OPTIONS) (\S+) HTTP/1\.[01]\r?\n`)
	hostHeader = regexp.MustCompile(`(?im)^host:`)
)

// mendRequest repairs the first request of a connection where it is malformed as
// health checks often are: a target without its slash, as in HAProxy's "option
// httpchk OPTIONS/primary", or no Host header. Patroni's server takes both.
func mendRequest(conn net.Conn) net.Conn {
	reader := bufio.NewReaderSize(conn, headLimit)
	var head []byte
	for len(head) < headLimit {
		line, err := reader.ReadSlice('\n')
		head = append(head, line...)
		if err != nil || len(bytes.TrimSpace(line)) == 0 {
			break
		}
	}
	if at := checkLine.FindSubmatchIndex(head); at != nil {
		target, lineEnd := at[4], at[1]
		if !hostHeader.Match(head) {
			head = slices.Insert(head, lineEnd, []byte("Host: agent\r\n")...)
		}
		if head[target] != '/' && !bytes.HasPrefix(head[target:], []byte("http")) {
			head = slices.Insert(head, target, '/')
		}
	}
	return peekedConn{conn, io.MultiReader(bytes.NewReader(head), reader)}
}
