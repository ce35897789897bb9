// Package secreturl sends requests to an address that no error may show.
package secreturl

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const timeout = 15 * time.Second

// IsValid reports whether an address is an http or https URL.
func IsValid(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// Client is named for what it talks to, as in "the webhook". It follows no redirect.
type Client string

// Do fails unless the answer is a 2xx. It returns any answer all the same, with its body closed.
func (c Client) Do(request *http.Request) (*http.Response, error) {
	client := http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		hide := strings.NewReplacer(request.URL.Host, "its address", request.URL.Hostname(), "its host")
		return nil, fmt.Errorf("%s cannot be reached: %s", c, hide.Replace(failure.Err.Error()))
	} else if err != nil {
		return nil, err
	}
	_ = response.Body.Close() // it may quote the address
	if response.Body = http.NoBody; response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s answered %d %s", c, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return response, err
}
