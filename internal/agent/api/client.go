package api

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

// callLimit bounds one call of a Client.
const callLimit = 10 * time.Second

// Client calls the REST API of an agent, or of a Patroni.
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
	client := http.Client{
		Timeout:   callLimit,
		Transport: &http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true},
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := decodeAnswer(response, reply); err != nil {
		return fmt.Errorf("%s %s: %w", method, request.URL, err)
	}
	return nil
}

func decodeAnswer(response *http.Response, reply any) error {
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the answer is %s", response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, bodyLimit))
	if err != nil {
		return err
	}
	return decodeJSON(data, reply)
}
