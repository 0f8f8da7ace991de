package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/howdah-pg/howdah/internal/agent/api"
)

// stayPut follows no redirect, which could take the login elsewhere.
func stayPut(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// answerError is an agent's answer other than success.
type answerError struct {
	code int
	text string
}

func (e answerError) Error() string { return cmp.Or(e.text, http.StatusText(e.code)) }

func (a *agents) call(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if name, password, ok := strings.Cut(a.login, ":"); ok && method != http.MethodGet {
		request.SetBasicAuth(name, password)
	}
	client := http.Client{Transport: a.transport, CheckRedirect: stayPut}
	response, err := client.Do(request)
	if err != nil {
		return nil, explainTLS(err)
	}
	defer response.Body.Close()
	data, err := readAnswer(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		return nil, answerError{response.StatusCode, oneLine(string(data[:min(len(data), 500)]))}
	}
	return data, err
}

func (a *agents) read(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	return a.call(ctx, http.MethodGet, url, nil)
}

func (a *agents) get(ctx context.Context, member, path string) ([]byte, error) {
	return a.read(ctx, a.urls[member]+path)
}

// send asks a member for a change.
func send[Body any](ctx context.Context, a *agents, member, method, path string, body Body) error {
	_, err := exchange(ctx, a, member, method, path, body)
	return err
}

// exchange is send that gives the answer.
func exchange[Body any](ctx context.Context, a *agents, member, method, path string, body Body) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	if a.urls[member] == "" {
		return nil, refuse("the address of %s is not known", member)
	}
	data, err = a.call(ctx, method, a.urls[member]+path, data)
	switch answer, _ := errors.AsType[answerError](err); {
	case answer.code == http.StatusUnauthorized:
		return nil, refuse("%s wants the login of its restapi.authentication; "+
			"put NAME:PASSWORD into %s or a --login-file, or for howdah local use --dir", member, LoginVariable)
	case answer.text == api.CertificateRequired:
		return nil, refuse("%s wants a client certificate; %s", member, giveCertificate)
	case answer.code/100 == 4:
		return nil, refuse("%s refuses: %w", member, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", member, err)
	}
	return data, nil
}

func readAnswer(body io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, answerLimit+1))
	if len(data) > answerLimit {
		return nil, errors.New("the answer is larger than 8 MiB")
	}
	return data, err
}
