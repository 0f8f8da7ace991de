package patroni

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// Client calls the REST API of a Patroni or of an agent.
type Client struct {
	Scheme string
	Login  desired.Login
	TLS    *tls.Config
}

// Call decodes the answer into reply, and fails unless its code is 200.
func (c Client) Call(ctx context.Context, method, address, path, body string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.Scheme+"://"+address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	if c.Login.Name != "" && method != http.MethodGet {
		request.SetBasicAuth(c.Login.Name, c.Login.Password)
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, SizeLimit))
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the answer is %s", response.Status)
	} else if err == nil {
		err = decodeBody(data, reply)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, request.URL, err)
	}
	return nil
}
